package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"time"

	"github.com/lite/lite/pkg/atomicfile"
)

// Entry is a key as of one revision.
type Entry struct {
	Key      string
	Revision int64
	Value    []byte
}

// ReadKine visits the keys of a database that kine itself has written, oldest first, and returns its revision. It leaves out those
// that expire. A database with a write-ahead log is changed by this, and any other is not.
func ReadKine(ctx context.Context, path string, visit func(Entry) error) (revision int64, err error) {
	f, err := locate(path, "")
	if err != nil {
		return 0, err
	}
	wal, missing := os.Stat(path + "-wal")
	f.immutable = missing != nil || wal.Size() == 0
	f.readOnly = f.immutable
	db, err := f.open(1)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := db.QueryRowContext(ctx, `SELECT max(id) FROM kine`).Scan(&revision); err != nil {
		return 0, err
	}
	live, err := db.PrepareContext(ctx, `
		SELECT name, id, value FROM kine
		WHERE id IN (SELECT max(id) FROM kine GROUP BY name) AND deleted = 0 AND coalesce(lease, 0) = 0 ORDER BY id`)
	if err != nil {
		return 0, err
	}
	return revision, each(live, nil, func(rows *sql.Rows) (bool, error) {
		var e Entry
		if err := rows.Scan(&e.Key, &e.Revision, &e.Value); err != nil {
			return false, err
		}
		return true, errors.Join(visit(e), ctx.Err())
	})
}

// Create writes a new store that has the entries and no history. Its revision is past the given one, so that clients list again.
func Create(ctx context.Context, o Options, revision int64, entries []Entry) error {
	if err := atomicfile.MkdirAll(o.Dir, 0o700); err != nil {
		return err
	}
	return Fill(ctx, o.path(), func(add func(Entry) error) (int64, error) {
		for _, e := range entries {
			if err := add(e); err != nil {
				return 0, err
			}
		}
		return revision + 1, nil
	})
}

// Fill writes a file like that of Snapshot from another store's keys. source returns their revision.
func Fill(ctx context.Context, path string, source func(add func(Entry) error) (revision int64, err error)) error {
	return build(ctx, path, func(to *sql.Tx) error {
		insert, err := to.Prepare(insertSQL)
		if err != nil {
			return err
		}
		revision, err := source(func(e Entry) error {
			_, err := insert.Exec(e.Revision, e.Key, true, false, e.Revision, 0, 0, e.Value)
			return err
		})
		if err != nil {
			return err
		}
		if _, err := to.Exec(setClockSQL, 0, time.Now().UnixMilli()); err != nil {
			return err
		}
		return pin(to, revision)
	})
}
