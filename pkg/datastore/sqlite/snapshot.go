package sqlite

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/k3s-io/kine/pkg/server"

	"github.com/lite/lite/pkg/datastore/etcdapi"
)

// snapshotSQL walks the rows from ?1 to revision ?2 in the order of the file,
// and gives the value only of those that are live at that revision.
const snapshotSQL = `
	SELECT id, name, NOT live, create_revision, lease, iif(live, value, NULL) FROM (
		SELECT k.*, deleted = 0 AND id = (SELECT max(id) FROM kine WHERE name = k.name AND id <= ?2) AS live
		FROM kine k WHERE id BETWEEN ?1 AND ?2
	) ORDER BY id LIMIT ?3`

// Age returns how long the database has existed, by a clock that never goes back.
func (s *Store) Age() time.Duration { return s.writer.clock.now() }

// Snapshot writes a new database at path that holds every key as of one
// revision, and no history. Writes go on meanwhile; only compaction waits.
// progress gets the share that is done.
func (s *Store) Snapshot(ctx context.Context, path string, progress func(float64)) (revision int64, err error) {
	s.history.mu.RLock()
	defer s.history.mu.RUnlock()
	revision, age := s.Revision(), s.Age()

	// A failure of the source is explained already, and not with the copy's name.
	var readErr error
	err = build(ctx, path, func(to *sql.Tx) error {
		var insert, insertExpiry *sql.Stmt
		if err := prepare(to.Prepare, map[**sql.Stmt]string{&insert: insertSQL, &insertExpiry: insertExpirySQL}); err != nil {
			return err
		}
		size := float64(fileSize(s.opts.path()) + fileSize(s.opts.path()+"-wal"))
		copied := 0
		for next := int64(2); next <= revision; {
			var page []*row
			page, next, readErr = s.snapshotPage(ctx, next, revision)
			if readErr != nil {
				return readErr
			}
			for _, r := range page {
				_, err := insert.Exec(r.ModRevision, r.Key, r.CreateRevision == r.ModRevision, false, r.CreateRevision, 0, r.Lease, r.Value)
				if err == nil && r.Lease > 0 {
					_, err = insertExpiry.Exec(deadline(age, r.Lease).Milliseconds(), r.ModRevision)
				}
				if err != nil {
					return err
				}
				copied += len(r.Value)
			}
			progress(min(1, float64(copied)/size))
		}
		if _, err := to.Exec(setClockSQL, age.Milliseconds(), s.opts.wallClock().UnixMilli()); err != nil {
			return err
		}
		return pin(to, revision)
	})
	if readErr != nil {
		return 0, readErr
	}
	return revision, err
}

// snapshotPage returns some rows from first on that are live at revision, and
// where to go on.
func (s *Store) snapshotPage(ctx context.Context, first, revision int64) (page []*row, next int64, err error) {
	next = revision + 1
	size := 0
	err = s.read(ctx, func() error {
		return each(s.reader.snapshot, []any{first, revision, pageRows}, func(rows *sql.Rows) (bool, error) {
			r, err := scanRow(rows.Scan)
			if !r.deleted {
				page = append(page, r)
			}
			next, size = r.ModRevision+1, size+len(r.Value)
			return size < pageBytes, err
		})
	})
	return page, next, err
}

// pin makes revision the current and the oldest one of a file without history.
func pin(tx *sql.Tx, revision int64) error {
	if _, err := tx.Exec(insertGapSQL, revision); err != nil {
		return err
	}
	_, err := tx.Exec(setCompactedSQL, revision)
	return err
}

// Revive checks a snapshot thoroughly and moves its revision past any that
// clients can have seen since it was taken, so that their caches list again.
// o names the database that it is to replace. It returns the new revision.
func Revive(ctx context.Context, path string, o Options) (int64, error) {
	o = o.withDefaults()
	var st state
	err := withDatabase(path, []string{"trusted_schema(0)"}, func(db *sql.DB) (err error) {
		st, err = readState(ctx, db, path, true)
		return err
	})
	if err != nil {
		return 0, openError(path, err)
	}
	last, err := readMarker(o.Marker)
	if err != nil {
		return 0, err
	}
	revision := st.revision
	if last != nil {
		revision = max(revision, last.Revision)
	}
	// In an empty directory nothing records an earlier restore of the same
	// snapshot. Time keeps the two apart, at more writes a second than any lite
	// sustains.
	revision += revisionLeap + 10*max(0, o.wallClock().Sub(st.wall).Milliseconds())
	err = edit(path, func(tx *sql.Tx) error { return pin(tx, revision) })
	return revision, explain(path, err)
}

// MarkRestored records that a revived snapshot has taken the database's place.
// loss is empty if a person asked for that, which settles any earlier loss too.
func MarkRestored(o Options, revision int64, loss string) error {
	o = o.withDefaults()
	m := marker{Revision: revision}
	if loss != "" {
		last, err := readMarker(o.Marker)
		if err != nil {
			return err
		}
		m.Loss, m.Restored = cmp.Or(last, &m).withLoss(loss).Loss, true
	}
	return m.save(o)
}

// UsedBytes is the most that a snapshot takes.
func (s *Store) UsedBytes(ctx context.Context) (bytes int64, err error) {
	err = s.read(ctx, func() error {
		const query = `SELECT (page_count - freelist_count) * ? FROM pragma_page_count, pragma_freelist_count`
		return s.reader.db.QueryRow(query, pageSize).Scan(&bytes)
	})
	return bytes, err
}

// Fingerprint returns a digest that changes whenever a key outside the ignored
// prefixes is written or deleted.
func (s *Store) Fingerprint(ctx context.Context, ignored ...string) (string, error) {
	digest := sha256.New()
	_, err := s.at(0, func(revision int64) error {
		digest.Reset()
		return s.scan(ctx, etcdapi.AllKeys, revision, 0, true, func(page []*server.KeyValue) error {
			for _, kv := range page {
				if !slices.ContainsFunc(ignored, func(prefix string) bool { return strings.HasPrefix(kv.Key, prefix) }) {
					_, _ = fmt.Fprintln(digest, kv.ModRevision) // A revision names its key.
				}
			}
			return nil
		})
	})
	return hex.EncodeToString(digest.Sum(nil)[:16]), err
}
