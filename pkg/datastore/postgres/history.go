package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/k3s-io/kine/pkg/server"
)

const (
	compactRows = 1000
	changeRows  = 500
	lookEvery   = 2 * time.Second
)

const compactedSQL = `(SELECT max(prev_revision) FROM kine WHERE name = 'compact_rev_key')`

// CompactRevision is as of the last look.
func (s *Store) CompactRevision() int64 { return s.compacted.Load() }

// Changes implements datastore.Past.
func (s *Store) Changes(ctx context.Context, start, end string, first, last int64) (events []*server.Event, reached int64, err error) {
	reached = min(last, first+changeRows-1)
	// The bounds need not be text.
	rows, err := s.db.QueryContext(ctx, `
		SELECT id, name, created <> 0, deleted <> 0, coalesce(nullif(create_revision, 0), id), prev_revision, lease, value, old_value FROM kine
		WHERE id BETWEEN $1 AND $2 AND name NOT LIKE 'gap-%' AND convert_to(name, 'UTF8') >= $3 AND convert_to(name, 'UTF8') < $4 ORDER BY id`,
		first, reached, []byte(start), []byte(end))
	if err != nil {
		return nil, 0, err
	}
	for rows.Next() && err == nil {
		e := &server.Event{KV: &server.KeyValue{}, PrevKV: &server.KeyValue{}}
		err = rows.Scan(&e.KV.ModRevision, &e.KV.Key, &e.Create, &e.Delete, &e.KV.CreateRevision, &e.PrevKV.ModRevision, &e.KV.Lease, &e.KV.Value, &e.PrevKV.Value)
		if e.PrevKV.Key, e.PrevKV.CreateRevision = e.KV.Key, e.KV.CreateRevision; e.Create {
			e.PrevKV = nil
		}
		events = append(events, e)
	}
	if err := errors.Join(err, rows.Err(), rows.Close()); err != nil {
		return nil, 0, err
	}
	// Afterwards, so that a compaction in between is seen.
	var compacted int64
	if err := s.db.QueryRowContext(ctx, `SELECT `+compactedSQL).Scan(&compacted); err != nil {
		return nil, 0, err
	}
	if s.compacted.Store(compacted); first <= compacted {
		return nil, 0, server.ErrCompacted
	}
	return events, reached, nil
}

// compact spares the last row, which holds the revision. Servers that compact at once take turns.
func (s *Store) compact(ctx context.Context, revision int64) error {
	revision = min(revision, s.Revision()-1)
	for {
		var from int64
		if err := s.db.QueryRowContext(ctx, `SELECT `+compactedSQL).Scan(&from); err != nil {
			return err
		}
		if s.compacted.Store(from); from >= revision {
			return nil
		}
		if _, err := s.db.ExecContext(ctx, `
			WITH moved AS (UPDATE kine SET prev_revision = $2 WHERE name = 'compact_rev_key' AND prev_revision = $1 RETURNING 1),
			passed AS (SELECT id, deleted, prev_revision FROM kine WHERE id > $1 AND id <= $2 AND name <> 'compact_rev_key' AND EXISTS (SELECT FROM moved))
			DELETE FROM kine WHERE id IN (SELECT prev_revision FROM passed UNION SELECT id FROM passed WHERE deleted <> 0)`,
			from, min(revision, from+compactRows)); err != nil {
			return err
		}
	}
}

// Run compacts, and watches over the database, until ctx ends. It fails if this server's caches can no longer be trusted.
func (s *Store) Run(ctx context.Context) error {
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	seen, seenAt := s.Revision(), time.Now() // at the last look that worked
	due, dueSince := seen, seenAt            // the next to compact to
	for {
		known := s.Revision()
		highest, err := s.look(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
		case highest < known:
			return fmt.Errorf("the database has gone back from revision %d to %d, as after a restore: start lite again", known, highest)
		case time.Since(seenAt) > 2*(lookEvery+queryTimeout) && s.CompactRevision() > seen:
			return errors.New("the other servers have compacted changes that this one missed while it was cut off: start lite again")
		default:
			if time.Since(dueSince) >= s.settings.History {
				if err = s.compact(ctx, due); err == nil {
					due, dueSince = s.Revision(), time.Now()
				}
			}
			seen, seenAt = s.Revision(), time.Now()
		}
		s.reach.Note(err)
		select {
		case <-ctx.Done():
			return nil
		case <-s.dropped:
			return errors.New("kine has stopped following the database: start lite again")
		case <-ticker.C:
		}
	}
}

func (s *Store) look(ctx context.Context) (highest int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var compacted, size int64
	if err := s.db.QueryRowContext(ctx, `SELECT (SELECT max(id) FROM kine), `+compactedSQL+`, pg_total_relation_size('kine')`).Scan(&highest, &compacted, &size); err != nil {
		return 0, err
	}
	s.compacted.Store(compacted)
	s.size.Store(size)
	return highest, nil
}
