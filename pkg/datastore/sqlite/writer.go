package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/lite/lite/pkg/channel"
)

const (
	// A commit takes no more requests once it has this many, or this many bytes.
	batchRequests = 256
	batchBytes    = 4 << 20
	// batchWait is the most that a commit is held back for more requests.
	batchWait = 2 * time.Millisecond
)

// request is work for the writer. Exactly one of change and alone is set.
type request struct {
	ctx context.Context
	// change runs in a transaction that it may share with other requests.
	change func(*tx) error
	// alone runs between transactions.
	alone func() error
	done  chan error
	// refusal fails this request alone.
	refusal error
}

// writer owns the one connection that writes.
type writer struct {
	store    *Store
	clock    *clock
	db       *sql.DB
	conn     *sql.Conn
	requests chan *request
	stopped  chan struct{}
	// expiryAdded tells the expiry loop that it may have to wake earlier.
	expiryAdded chan struct{}
	commits     atomic.Int64
	// full is set while the disk is, and pressed tells the compaction loop of a lack of room.
	full         atomic.Bool
	diskPressure chan struct{}

	// Only the writer's goroutine uses these.
	statements          map[string]*sql.Stmt
	callers             int // how many were writing at the last commit
	clockSaved          time.Duration
	failedAt            int64 // the WAL's size when a checkpoint last failed
	reserve             reserve
	borrowers           map[string]*os.File
	lastFilled          int64 // the revision at which the WAL last reached its limit
	writtenSinceReclaim int   // the bytes written to a full disk since the last compaction
}

func newWriter(s *Store, c *clock) (*writer, error) {
	db, err := s.file.open(1,
		"busy_timeout(200)",
		"journal_mode(WAL)",
		fmt.Sprintf("synchronous(%s)", s.opts.Sync),
		"wal_autocheckpoint(0)",
		fmt.Sprintf("journal_size_limit(%d)", walLimit),
		// Deleted rows are zeroed wherever that costs no extra write.
		"secure_delete(FAST)",
	)
	if err != nil {
		return nil, err
	}
	conn, err := db.Conn(context.Background())
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &writer{
		store: s, clock: c, db: db, conn: conn,
		requests:     make(chan *request, batchRequests),
		stopped:      make(chan struct{}),
		expiryAdded:  make(chan struct{}, 1),
		diskPressure: make(chan struct{}, 1),
		statements:   map[string]*sql.Stmt{},
		reserve:      reserveOf(s.opts),
		borrowers:    map[string]*os.File{},
	}, nil
}

func (w *writer) close() error {
	<-w.stopped
	var errs []error
	for _, stmt := range w.statements {
		errs = append(errs, stmt.Close())
	}
	errs = append(errs, w.conn.Close(), w.db.Close())
	for _, f := range w.borrowers {
		errs = append(errs, f.Close())
	}
	return errors.Join(errs...)
}

// transact runs change in a transaction and returns once that is committed. If
// ctx ends first, the change may or may not be made, and may still be running.
func (w *writer) transact(ctx context.Context, change func(*tx) error) error {
	return w.submit(&request{ctx: ctx, change: change})
}

// between runs f on the writer's goroutine, outside any transaction.
func (w *writer) between(ctx context.Context, f func() error) error {
	return w.submit(&request{ctx: ctx, alone: f})
}

func (w *writer) submit(r *request) error {
	r.done = make(chan error, 1)
	for requests := w.requests; ; requests = nil {
		select {
		case requests <- r:
		case err := <-r.done:
			return err
		case <-r.ctx.Done():
			return r.ctx.Err()
		case <-w.stopped:
			select {
			case err := <-r.done:
				return err
			default:
				return errClosed
			}
		}
	}
}

func (w *writer) run(ctx context.Context) {
	defer close(w.stopped)
	var next *request
	for ctx.Err() == nil {
		if next == nil {
			select {
			case next = <-w.requests:
			case <-ctx.Done():
				return
			}
		}
		if next.alone != nil {
			next.done <- explain(w.store.opts.path(), next.alone())
			next = nil
			continue
		}
		var wrote bool
		next, wrote = w.batch(next)
		if wrote {
			w.limitWAL()
		}
		if w.writtenSinceReclaim > fullBytes {
			w.reclaimSpace(w.store.Revision())
		}
	}
}

// batch commits first together with the requests that arrive while it is being
// applied. It returns a request that it took but that has to run alone.
func (w *writer) batch(first *request) (next *request, wrote bool) {
	members, deadline := []*request{first}, time.Now().Add(batchWait)
	if w.full.Load() {
		w.lookForRoom()
	}
	wrote, err := w.commit(func(tx *tx) error {
		for r := first; ; {
			if err := r.apply(tx); err != nil {
				return err
			}
			if len(members) == batchRequests || tx.bytes >= batchBytes {
				return nil
			}
			r = w.waiting(len(members), deadline)
			if r == nil || r.alone != nil {
				next = r
				return nil
			}
			members = append(members, r)
		}
	})
	if diskFull(err) {
		w.setFull()
		w.reclaimSpace(w.store.Revision())
		wrote, err = w.commitAnyway(func(tx *tx) error {
			for _, r := range members {
				if err := r.apply(tx); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err != nil {
		err = fmt.Errorf("writing to the datastore: %w", explain(w.store.opts.path(), err))
	}
	w.callers = len(members) + len(w.requests)
	if wrote || err != nil {
		w.store.health.wrote(err)
	}
	for _, r := range members {
		if err == nil && r.ctx.Err() != nil {
			r.done <- r.ctx.Err()
		} else {
			r.done <- cmp.Or(err, r.refusal)
		}
	}
	return next, wrote
}

// apply runs again if the commit finds the disk full.
func (r *request) apply(t *tx) error {
	// Nobody waits for a request that has timed out in the queue.
	r.refusal = nil
	if r.ctx.Err() != nil {
		return nil
	}
	err := r.change(t)
	if errors.Is(err, errRefused) {
		r.refusal = err
		return nil
	}
	return err
}

// waiting returns a queued request, or nil. If more callers were writing a
// moment ago than this batch has, it gives them until the deadline to be back,
// as each that joins saves a sync and a few pages. A lone caller never waits.
func (w *writer) waiting(members int, deadline time.Time) *request {
	select {
	case r := <-w.requests:
		return r
	default:
	}
	if members >= w.callers {
		return nil
	}
	select {
	case r := <-w.requests:
		return r
	case <-time.After(time.Until(deadline)):
		return nil
	}
}

// commit runs change in a transaction and publishes its events.
func (w *writer) commit(change func(*tx) error) (wrote bool, err error) {
	t := &tx{writer: w, revision: w.store.Revision()}
	if err := t.control(`BEGIN IMMEDIATE`); err != nil {
		return false, err
	}
	err = change(t)
	if err == nil && t.wrote && w.clock.now()-w.clockSaved > clockSaveInterval {
		err = t.saveClock()
	}
	if err == nil {
		err = t.control(`COMMIT`)
	}
	if err != nil {
		_ = t.control(`ROLLBACK`) // This fails if SQLite has rolled back already.
		return false, err
	}
	if t.wrote {
		w.commits.Add(1)
		w.store.Publish(t.revision, t.events)
	}
	if w.full.Load() {
		w.writtenSinceReclaim += t.bytes
	}
	if t.leased {
		channel.Signal(w.expiryAdded)
	}
	return t.wrote, nil
}

func fileSize(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// signal wakes the reader of c, which has room for one value, without waiting.
