// Package sqlite keeps the cluster's objects in one SQLite file and serves
// them to the API server, in process, through the etcd API.
//
// The file has kine's table layout: a log with one row for each revision.
// kine's server package translates etcd requests into calls on a Backend, and
// this package is that Backend. It differs from kine's own SQL log in what it
// may assume, namely that no other process writes to the file:
//
//   - One goroutine writes. Concurrent requests share a commit (writer.go).
//   - A commit hands its events straight to the watches (package etcdapi).
//   - Every read is a series of short queries at one revision, so no reader
//     holds the write-ahead log open for long (read.go).
package sqlite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/datastore/etcdapi"
	"github.com/lite/lite/pkg/ioerr"
)

// FileName is the database's name inside Options.Dir.
const FileName = "state.db"

var errClosed = errors.New("the datastore is closed")

// Sync says when a commit reaches the disk.
type Sync string

const (
	// SyncFull syncs every commit before it is acknowledged.
	SyncFull Sync = "full"
	// SyncNormal syncs at checkpoints. A power cut can lose the latest commits.
	SyncNormal Sync = "normal"
	// SyncOff never syncs. A power cut can destroy the database.
	SyncOff Sync = "off"
)

// Options configure a Store. Only Dir is required.
type Options struct {
	// Dir holds the database. The caller keeps other processes out of it.
	Dir string
	// Marker is the file that records that a database exists and how it was
	// left. Outside Dir, it also outlives the loss of the whole directory.
	Marker string
	// Sync defaults to SyncFull.
	Sync Sync
	// History is how long old revisions stay readable: five minutes by default.
	History time.Duration
	Log     *slog.Logger

	readOnly bool

	// For tests.
	progressInterval time.Duration
	wallClock        func() time.Time
	vfs              string
}

func (o Options) withDefaults() Options {
	o.Marker = cmp.Or(o.Marker, filepath.Join(o.Dir, "marker.json"))
	o.Sync = cmp.Or(o.Sync, SyncFull)
	if o.History <= 0 {
		o.History = 5 * time.Minute
	}
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	if o.wallClock == nil {
		o.wallClock = time.Now
	}
	return o
}

func (o Options) path() string { return filepath.Join(o.Dir, FileName) }

// Store is an open database.
type Store struct {
	*etcdapi.Server
	opts    Options
	file    *file
	reader  *reader
	writer  *writer
	history history
	health  health
	marker  openMarker

	closeOnce sync.Once
	closeErr  error

	// recovery says what Open had to give up, if anything.
	recovery string
	rewound  bool
	layout   int64
}

// NeedsMigration reports whether Open would change the layout of this read-only store's file.
func (s *Store) NeedsMigration() bool { return s.layout < layoutVersion }

// Open opens the database in o.Dir, or creates it if there never was one. It
// returns a *DamageError if the database is unusable or has gone missing.
// ctx bounds only the opening.
func Open(ctx context.Context, o Options) (*Store, error) {
	o = o.withDefaults()
	if o.Sync != SyncFull && o.Sync != SyncNormal && o.Sync != SyncOff {
		return nil, fmt.Errorf("unknown sync mode %q: use full, normal or off", o.Sync)
	}
	if err := atomicfile.MkdirAll(o.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("creating the database directory: %w", err)
	}
	return OpenAnyway(o, func() (*Store, error) {
		found, err := inspect(ctx, o)
		if err != nil {
			return nil, ioerr.Explain(err)
		}
		return start(ctx, o, found)
	})
}

// OpenReadOnly opens a database as it is: nothing is created, recovered or
// migrated. A server may have it open, but not in this process.
func OpenReadOnly(ctx context.Context, o Options) (*Store, error) {
	o = o.withDefaults()
	o.readOnly = true
	if info, err := os.Stat(o.path()); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil, &DamageError{Path: o.path(), Reason: "is missing or empty"}
	}
	return start(ctx, o, inspection{})
}

func start(ctx context.Context, o Options, found inspection) (*Store, error) {
	s := &Store{opts: o, marker: openMarker{opts: o}}
	s.marker.current.Store(&found.last)
	s.health.log = o.Log
	if err := s.connect(ctx, found); err != nil {
		if s.Server != nil {
			s.Stop()
		}
		_ = s.disconnect() // The first error is the one that explains.
		return nil, openError(o.path(), err)
	}
	return s, nil
}

func (s *Store) connect(ctx context.Context, found inspection) (err error) {
	s.file, err = locate(s.opts.path(), s.opts.vfs)
	if err != nil {
		return err
	}
	// With no WAL to read, SQLite would leave an empty one behind.
	s.file.readOnly, s.file.immutable = s.opts.readOnly, s.opts.readOnly && fileSize(s.opts.path()+"-wal") == 0
	state, err := s.verify(ctx, found.unclean)
	if err != nil {
		return err
	}
	s.Server = etcdapi.New(backend{s}, s, state.revision, s.opts.progressInterval)
	s.history.init(state.compacted)
	s.reader, err = newReader(s.file)
	if err != nil {
		return err
	}
	s.layout = state.layout
	clock := resumeClock(state.clock, state.wall, s.opts.wallClock)
	if s.opts.readOnly {
		s.writer = &writer{clock: clock, stopped: make(chan struct{})}
		close(s.writer.stopped)
		return nil
	}
	s.writer, err = newWriter(s, clock)
	if err != nil {
		return err
	}
	go s.writer.run(s.Context())
	return s.begin(ctx, found)
}

// Run compacts history, returns free pages to the file system and expires keys
// until ctx ends or the store closes. A step that fails is reported in Stats
// and tried again.
func (s *Store) Run(ctx context.Context) error {
	ctx, cancel := s.Bound(ctx)
	defer cancel()

	var loops sync.WaitGroup
	loops.Go(func() { s.compactLoop(ctx) })
	loops.Go(func() { s.expireLoop(ctx) })
	loops.Wait()
	return nil
}

// Close ends all watches, lets the commit in flight finish and closes the file.
func (s *Store) Close() error {
	s.closeOnce.Do(func() {
		s.Stop()
		s.reader.drain()
		<-s.writer.stopped
		s.closeErr = errors.Join(s.end(), s.disconnect())
	})
	return s.closeErr
}

func (s *Store) disconnect() error {
	var errs []error
	if s.reader != nil {
		errs = append(errs, s.reader.db.Close())
	}
	if s.writer != nil && !s.opts.readOnly {
		errs = append(errs, s.writer.close())
	}

	return errors.Join(errs...)
}
