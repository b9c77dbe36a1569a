package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"

	"modernc.org/sqlite"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/ioerr"
)

// revisionLeap is how far the revision moves when the data goes back in time.
// It is more than any client can have seen, so every watch and continue token
// from before expires, and no revision gets a second meaning.
const revisionLeap = 1_000_000_000

// DamageError says that the database cannot be used and should be restored from
// a backup. Open leaves the files as it found them.
type DamageError struct {
	Path string
	// Reason completes a sentence about the file: "is missing".
	Reason string
}

func (e *DamageError) Error() string { return "the database " + e.Path + " " + e.Reason }

func openError(path string, err error) error {
	if isCorrupt(err) {
		// SQLite also calls a file corrupt if the disk fails to read it.
		if unread := readThrough(path); unread != nil {
			return fmt.Errorf("cannot check the database: %w", ioerr.Explain(unread))
		}
		return &DamageError{Path: path, Reason: fmt.Sprintf("is damaged (%v)", err)}
	}
	return explain(path, ioerr.Explain(err))
}

// readThrough must not run while SQLite has the file open, as closing it drops the locks.
func readThrough(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, f)
	return errors.Join(err, f.Close())
}

// inspection is what the files say before SQLite opens, and so changes, them.
type inspection struct {
	last    marker
	unclean bool
	// loss says why acknowledged commits may be missing.
	loss string
	// accepted is set if the sync mode allows for that loss.
	accepted bool
}

// Exists reports whether there is a database, or there once was one.
func Exists(o Options) bool {
	o = o.withDefaults()
	_, dbErr := os.Stat(o.path())
	_, markerErr := os.Stat(o.Marker)
	return !errors.Is(dbErr, fs.ErrNotExist) || !errors.Is(markerErr, fs.ErrNotExist)
}

// inspect looks at the files, and creates the database if there never was one.
func inspect(ctx context.Context, o Options) (inspection, error) {
	path := o.path()
	last, err := readMarker(o.Marker)
	if err != nil {
		return inspection{}, err
	}
	wal, err := inspectWAL(path + "-wal")
	if err != nil {
		return inspection{}, err
	}
	info, err := os.Stat(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return inspection{}, err
	}
	if missing := err != nil; missing || info.Size() == 0 {
		switch {
		case last == nil && wal == walEmpty:
			return inspection{}, build(ctx, path, func(*sql.Tx) error { return nil })
		case missing:
			return inspection{}, &DamageError{Path: path, Reason: "is missing, although it once held data"}
		default:
			return inspection{}, &DamageError{Path: path, Reason: "is empty, although it once held data"}
		}
	}

	var found inspection
	if last != nil {
		found.last = *last
	}
	found.unclean = wal != walEmpty || found.last.Open != "" || found.last.Suspect
	switch {
	case wal == walDamaged:
		kept, err := keepCopy(path + "-wal")
		if err != nil {
			return inspection{}, fmt.Errorf("keeping a copy of the damaged write-ahead log: %w", err)
		}
		found.loss = "the write-ahead log is damaged (a copy is in " + kept + ")"
	case wal == walEmpty && found.last.Open != "":
		found.loss = "the write-ahead log is missing or empty after an unclean stop"
	case found.last.Open != "" && found.last.Open != SyncFull:
		found.loss, found.accepted = "lite stopped uncleanly with --datastore-sync="+string(found.last.Open), true
	}
	return found, nil
}

// keepCopy copies a file to a name that follows from its content, so a server
// that fails to start again and again keeps just one.
func keepCopy(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	name := fmt.Sprintf("%s.damaged-%08x", path, crc32.ChecksumIEEE(data))
	return name, atomicfile.Write(name, data, 0o600)
}

// verify reads the state through a read-only connection. Unlike any other, it
// does not fold the WAL into a damaged file, and delete it, when it closes.
func (s *Store) verify(ctx context.Context, thorough bool) (state, error) {
	readOnly := *s.file
	readOnly.readOnly = true
	db, err := readOnly.open(1, "busy_timeout(500)")
	if err != nil {
		return state{}, err
	}
	st, err := readState(ctx, db, s.opts.path(), thorough)
	return st, errors.Join(err, db.Close())
}

// begin deals with lost commits and marks the database as open.
func (s *Store) begin(ctx context.Context, found inspection) error {
	revision := s.Revision()
	if (found.loss == "" || found.accepted && found.last.Open != SyncOff) && revision < found.last.Revision {
		found.loss, found.accepted = "the database is older than when lite last used it", false
	}
	if found.last.Restored {
		s.recovery, s.rewound = found.last.Loss, true
	}
	if found.loss != "" {
		s.recovery = fmt.Sprintf("%s: changes after revision %d, if there were any, are lost", found.loss, revision)
		s.opts.Log.Warn("datastore recovered: " + s.recovery)
		// The notice comes first, as the leap removes the evidence.
		if !found.accepted {
			s.rewound = true
			if err := s.marker.update(func(m *marker) { *m = m.withLoss(s.recovery) }); err != nil {
				return fmt.Errorf("recording that %s: %w", found.loss, err)
			}
		}
		if err := s.leap(ctx, max(revision, found.last.Revision)+revisionLeap); err != nil {
			return err
		}
	}

	// The commit comes first, because the marker promises a WAL. A server on a
	// full disk still starts, so that it can be read.
	err := s.writer.transact(ctx, (*tx).saveClock)
	if err == nil {
		err = s.mark(marker{Open: s.opts.Sync})
	}
	if diskFull(err) {
		return nil
	}
	return err
}

// mark records a state at the current revision.
func (s *Store) mark(state marker) error {
	return s.marker.update(func(m *marker) {
		state.Revision, state.Loss = s.Revision(), m.Loss
		*m = state
	})
}

// end runs once the writer has stopped. It moves all commits into the database
// file and marks it as closed.
func (s *Store) end() error {
	if s.opts.readOnly {
		return nil
	}
	if s.health.damaged.Load() {
		return s.mark(marker{Suspect: true})
	}
	_, err := s.writer.commit((*tx).saveClock)
	if err == nil || diskFull(err) {
		err = s.writer.checkpoint()
	}
	// What a checkpoint cannot move stays in the WAL, and the WAL then stays.
	if err != nil && !diskFull(err) && !errors.Is(err, errCheckpointBlocked) {
		return explain(s.opts.path(), err)
	}
	if s.opts.Sync == SyncOff {
		if err := atomicfile.Sync(s.opts.path()); err != nil {
			return err
		}
	}
	err = s.mark(marker{})
	if diskFull(err) {
		// The marker still says open, so the next start must find a WAL.
		return s.writer.conn.Raw(func(conn any) error {
			_, err := conn.(sqlite.FileControl).FileControlPersistWAL("main", 1)
			return err
		})
	}
	return err
}

// leap moves the revision forward to the given one and forgets all history.
func (s *Store) leap(ctx context.Context, revision int64) error {
	err := s.writer.transact(ctx, func(tx *tx) error {
		tx.revision = revision
		return tx.exec(insertGapSQL, revision)
	})
	if err != nil {
		return err
	}
	// Only a finished compaction is remembered across a restart.
	if err := s.compact(ctx, revision); err != nil {
		return err
	}
	// The rest of a damaged WAL must not be found again.
	return s.writer.between(ctx, s.writer.cutWAL)
}
