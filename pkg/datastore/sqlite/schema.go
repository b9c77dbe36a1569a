package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/lite/lite/pkg/atomicfile"
)

const (
	// applicationID is "lite" in ASCII. It tells this file from other databases.
	applicationID = 0x6c697465
	// layoutVersion changes when an older lite could no longer use the file.
	layoutVersion = 1
	// pageSize is a quarter of SQLite's default. Most pages that a commit writes
	// have changed by a few bytes, so this saves a third of all disk writes.
	pageSize = 1024
)

// schemaSQL is kine's table with one of its six indexes, and two tables for time.
//
// As in kine, id is the revision, prev_revision is the key's previous row, and
// the row named compact_rev_key holds the compacted revision in prev_revision.
// old_value stays NULL, because the previous row has it. There is no
// AUTOINCREMENT, which costs a page in every commit: compaction never removes
// the last row, so the highest id is the current revision.
var schemaSQL = fmt.Sprintf(`
PRAGMA application_id = %d;
PRAGMA user_version = %d;
CREATE TABLE kine (
	id INTEGER PRIMARY KEY,
	name TEXT,
	created INTEGER,
	deleted INTEGER,
	create_revision INTEGER,
	prev_revision INTEGER,
	lease INTEGER,
	value BLOB,
	old_value BLOB
);
CREATE INDEX kine_name_id_deleted_index ON kine (name, id, deleted);
CREATE TABLE lite_expiry (at INTEGER, id INTEGER, PRIMARY KEY (at, id)) WITHOUT ROWID;
CREATE TABLE lite_clock (elapsed INTEGER NOT NULL, wall INTEGER NOT NULL, saves INTEGER NOT NULL);
INSERT INTO kine VALUES (1, 'compact_rev_key', 1, 0, 0, 0, 0, x'', NULL);
INSERT INTO lite_clock VALUES (0, 0, 0);
`, applicationID, layoutVersion)

const (
	insertSQL       = `INSERT INTO kine VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)`
	insertExpirySQL = `INSERT INTO lite_expiry VALUES (?, ?)`
	setCompactedSQL = `UPDATE kine SET prev_revision = ? WHERE id = 1`
	setClockSQL     = `UPDATE lite_clock SET elapsed = ?, wall = ?, saves = saves + 1`
	// A gap row, kine's name for one, moves the revision and changes no key.
	insertGapSQL = `INSERT OR IGNORE INTO kine VALUES (?1, 'gap-' || ?1, 0, 1, 0, 0, 0, NULL, NULL)`
)

// build writes a new database at path, which appears there only once it is
// whole and on disk. fill may add rows.
func build(ctx context.Context, path string, fill func(*sql.Tx) error) (err error) {
	temporary := path + ".new"
	create := func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, schemaSQL); err != nil {
			return err
		}
		return fill(tx)
	}
	// SQLite deletes a WAL that it finds beside an empty file.
	if err := os.WriteFile(temporary, nil, 0o600); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = os.Remove(temporary) // The next attempt overwrites it anyway.
		}
	}()
	if err := edit(temporary, create); err != nil {
		return explain(temporary, err)
	}
	return atomicfile.Rename(temporary, path)
}

// edit runs change on a database that nothing depends on yet,
// so it needs no journal, and syncs the result.
func edit(path string, change func(*sql.Tx) error) error {
	err := withDatabase(path, []string{"journal_mode(OFF)", "synchronous(OFF)"}, func(db *sql.DB) error {
		// These take effect only on an empty file, and only in this order.
		if _, err := db.Exec(fmt.Sprintf(`PRAGMA page_size = %d; PRAGMA auto_vacuum = INCREMENTAL`, pageSize)); err != nil {
			return err
		}
		tx, err := db.Begin()
		if err != nil {
			return err
		}
		if err := change(tx); err != nil {
			return errors.Join(err, tx.Rollback())
		}
		if err := tx.Commit(); err != nil {
			return err
		}
		_, err = db.Exec(`PRAGMA journal_mode = WAL`)
		return err
	})
	if err != nil {
		return err
	}
	return atomicfile.Sync(path)
}

func withDatabase(path string, pragmas []string, use func(*sql.DB) error) error {
	f, err := locate(path, "")
	if err != nil {
		return err
	}
	db, err := f.open(1, pragmas...)
	if err != nil {
		return err
	}
	return errors.Join(use(db), db.Close())
}

// state is what a store needs from its file to resume.
type state struct {
	layout    int64
	revision  int64
	compacted int64
	clock     time.Duration
	wall      time.Time
}

// unreadPage matches a check that could not read a page, which says nothing of what is in it.
var unreadPage = regexp.MustCompile(`unable to get the page\. error code=(\d+)`)

// readState checks that db is a database of this layout and reads its state.
// Only a thorough check takes longer as the file grows.
func readState(ctx context.Context, db *sql.DB, path string, thorough bool) (st state, err error) {
	var id, version int64
	err = db.QueryRowContext(ctx, `SELECT * FROM pragma_application_id, pragma_user_version`).Scan(&id, &version)
	switch {
	case err != nil:
		return st, err
	case id != applicationID:
		return st, &DamageError{Path: path, Reason: "is not a database that lite made"}
	case version > layoutVersion:
		return st, fmt.Errorf("%s has layout %d, and this lite knows only %d: use the newer lite that wrote it",
			path, version, layoutVersion)
	}
	st.layout = version
	if thorough {
		var verdict string
		if err := db.QueryRowContext(ctx, `PRAGMA integrity_check(1)`).Scan(&verdict); err != nil {
			return st, err
		}
		if failed := unreadPage.FindStringSubmatch(verdict); failed != nil && failed[1] != strconv.Itoa(sqlite3.SQLITE_CORRUPT) {
			return st, fmt.Errorf("cannot read %s to check it (%q): see the kernel's log for a failing disk or a lack of memory",
				path, verdict)
		}
		if verdict != "ok" {
			return st, &DamageError{Path: path, Reason: fmt.Sprintf("is damaged (%q)", verdict)}
		}
	}
	var clock, wall int64
	err = db.QueryRowContext(ctx, `
		SELECT (SELECT max(id) FROM kine), prev_revision, elapsed, wall
		FROM kine, lite_clock WHERE id = 1`).Scan(&st.revision, &st.compacted, &clock, &wall)
	if errors.Is(err, sql.ErrNoRows) {
		return st, &DamageError{Path: path, Reason: "has lost its rows"}
	}
	st.clock = time.Duration(clock) * time.Millisecond
	if wall != 0 {
		st.wall = time.UnixMilli(wall)
	}
	return st, err
}
