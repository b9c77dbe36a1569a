package sqlite

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"sync"
	"syscall"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/lite/lite/pkg/ioerr"
)

// maxPath leaves room for suffixes below SQLite's limit of 512 bytes.
const maxPath = 480

// file is a database file, by its real path.
type file struct {
	name string
	vfs  string

	readOnly, immutable bool
}

// locate refuses a path that is too long for SQLite, which follows links first.
func locate(path, vfs string) (*file, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	dir, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	path = filepath.Join(dir, filepath.Base(path))
	if len(path) > maxPath {
		return nil, fmt.Errorf("the path %s has %d bytes, and SQLite takes at most %d: "+
			"move its directory to a shorter path, or bind-mount it at one, and name that", path, len(path), maxPath)
	}
	return &file{name: path, vfs: vfs}, nil
}

// useFdatasync spares each commit the journal write for the file's timestamps.
// Where it is unavailable SQLite keeps to fsync, which is as safe.
var useFdatasync = sync.OnceFunc(func() { _, _ = sqlite.Fdatasync(true) })

// open returns a pool of connections to the file, which must exist.
func (f *file) open(connections int, pragmas ...string) (*sql.DB, error) {
	useFdatasync()
	query := url.Values{
		"mode":      {"rw"},
		"_error_rc": {"1"},
		// Only the data directory is sure to be writable.
		"_pragma": append([]string{"temp_store(MEMORY)"}, pragmas...),
	}
	if f.readOnly {
		query.Set("mode", "ro")
	}
	if f.immutable {
		query.Set("immutable", "1")
	}
	if f.vfs != "" {
		query.Set("vfs", f.vfs)
	}
	uri := url.URL{Scheme: "file", Path: f.name, RawQuery: query.Encode()}
	connector, err := sqlite.NewConnector(uri.String())
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db, nil
}

// resultCode returns SQLite's primary result code for err, or zero.
func resultCode(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		if e.Code() == sqlite3.SQLITE_IOERR_SHMSIZE {
			return sqlite3.SQLITE_FULL // The WAL's index could not grow.
		}
		return e.Code() & 0xff
	}
	return 0
}

func isCorrupt(err error) bool {
	code := resultCode(err)
	return code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB
}

func diskFull(err error) bool {
	return resultCode(err) == sqlite3.SQLITE_FULL || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// explain adds the cause and the remedy to an error from SQLite.
func explain(path string, err error) error {
	switch resultCode(err) {
	case 0:
		return err
	case sqlite3.SQLITE_FULL:
		return fmt.Errorf("the disk that holds %s is full: free some space: %w", path, err)
	case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB:
		return fmt.Errorf("%s is damaged: restart lite to have it checked: %w", path, err)
	case sqlite3.SQLITE_BUSY:
		return fmt.Errorf("another program has locked %s: close it: %w", path, err)
	case sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY:
		// SQLite does not say why it could not open a file.
		if cause := ioerr.OutOfDescriptors(); cause != nil {
			return fmt.Errorf("cannot open %s: %w", path, cause)
		}
		return fmt.Errorf("cannot write to %s: check its owner, its mode and that its file system is writable: %w", path, err)
	case sqlite3.SQLITE_IOERR:
		return fmt.Errorf("the disk that holds %s is failing or out of quota: see the kernel's log: %w", path, err)
	}
	return fmt.Errorf("%s: %w", path, err)
}

// prepare compiles statements into the variables that are their keys.
func prepare(compile func(string) (*sql.Stmt, error), statements map[**sql.Stmt]string) (err error) {
	for stmt, text := range statements {
		*stmt, err = compile(text)
		if err != nil {
			return err
		}
	}
	return nil
}

// each calls visit for every row until it returns false. An error in mid-scan
// is returned, so that it cannot pass for the end of the rows.
func each(stmt *sql.Stmt, args []any, visit func(*sql.Rows) (bool, error)) (err error) {
	rows, err := stmt.Query(args...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rows.Close()) }()
	for rows.Next() {
		if more, err := visit(rows); err != nil || !more {
			return err
		}
	}
	return rows.Err()
}
