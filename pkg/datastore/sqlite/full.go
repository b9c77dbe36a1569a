package sqlite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/hostfs"
)

// From a write that finds the disk full until there is room again, the store
// keeps next to no history, refuses what would make the data grow, and borrows
// from the reserve for the rest. Freed pages and the WAL's blocks are used again
// and again, so deletes and status updates can go on without end.

const (
	// headroom, beside a whole reserve, ends that state. The largest value fits in it.
	headroom = 4 << 20
	// fullEvery is how often a full store compacts and looks for room, and
	// fullBytes is how much may be written before it does so sooner.
	fullEvery = 2 * time.Second
	fullBytes = 1 << 20

	// smallGrowth covers a pod's status or an Event, and tinyGrowth a condition or a deletion's timestamp.
	smallGrowth = 16 << 10
	tinyGrowth  = 1 << 10
)

// errRefused fails one request of a commit, before that has changed anything.
var errRefused = errors.New("until then, objects can be deleted or updated, but new or larger ones are refused")

func (s *Store) fullError() error {
	return fmt.Errorf("the disk that holds %s is full: free some space; %w", s.opts.path(), errRefused)
}

// admit decides whether a value may follow prev, which is the key's latest row or nil.
func (w *writer) admit(prev *row, value []byte) error {
	if !w.full.Load() {
		return nil
	}
	left, size := w.reserve.left(), w.reserve.size
	growth, allowed := len(value), 0
	switch old := prev.live(); {
	case old == nil && left > size*3/4:
		allowed = smallGrowth
	case old != nil && left > size/4:
		growth, allowed = growth-len(old.Value), smallGrowth
	case old != nil:
		growth, allowed = growth-len(old.Value), tinyGrowth
	}
	if growth > allowed {
		return w.store.fullError()
	}
	return nil
}

// diskIsShort is true a little before a node empties its trash for room, so that history goes first.
func diskIsShort(dir string) bool {
	disk, _ := hostfs.SpaceOf(dir)
	return disk.Total > 0 && disk.Free < max(96<<20, disk.Total*11/100)
}

// shortenHistory runs each time that the WAL has filled. On a disk that runs
// short, it gives up the history from before the last time.
func (w *writer) shortenHistory() {
	if diskIsShort(w.store.opts.Dir) && w.store.history.tryForget(w.lastFilled) {
		channel.Signal(w.diskPressure)
	}
	w.lastFilled = w.store.Revision()
}

// borrowing repeats op while it finds no room, each time after a loan of the size that need gives to the file at path.
func (w *writer) borrowing(path string, need func() int64, op func() error) error {
	err := op()
	for diskFull(err) {
		w.setFull()
		if f := w.borrower(path); f == nil || !w.reserve.lend(f, need()) {
			break
		}
		err = op()
	}
	return err
}

// borrower keeps the file open until SQLite has closed, because closing it drops SQLite's locks.
func (w *writer) borrower(path string) *os.File {
	if w.borrowers[path] == nil {
		if f, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
			w.borrowers[path] = f
		}
	}
	return w.borrowers[path]
}

// commitAnyway is commit that draws on the reserve.
func (w *writer) commitAnyway(change func(*tx) error) (wrote bool, err error) {
	err = w.borrowing(w.store.opts.path()+"-wal", func() int64 { return smallLoan }, func() (err error) {
		wrote, err = w.commit(change)
		return err
	})
	return wrote, err
}

// checkpointNeed is exact, because a checkpoint ends by cutting the file, and what it has not used is then anyone's.
func (w *writer) checkpointNeed() int64 {
	var pages int64
	_ = w.conn.QueryRowContext(context.Background(), `PRAGMA page_count`).Scan(&pages) // Failing that, a small loan will do.
	if need := pages*pageSize - fileSize(w.store.opts.path()); need > 0 {
		return need
	}
	return smallLoan
}

func (w *writer) setFull() {
	if !w.full.Swap(true) {
		channel.Signal(w.diskPressure)
	}
}

// reclaimSpace makes what room the store can by itself, at the cost of the history before revision.
func (w *writer) reclaimSpace(revision int64) {
	h := &w.store.history
	h.tryForget(revision)
	// Each step starts the WAL over, so that it need not grow.
	err := w.checkpoint()
	for err == nil && h.swept.Load() < h.oldest.Load() {
		var reached int64
		if _, err = w.commitAnyway(func(tx *tx) (err error) {
			reached, err = tx.sweep(h.oldest.Load())
			return err
		}); err == nil {
			h.swept.Store(reached)
			err = w.checkpoint()
		}
	}
	if err == nil {
		err = w.vacuumForRoom()
	}
	w.writtenSinceReclaim = 0
	w.store.health.compacted(explain(w.store.opts.path(), err))
	w.lookForRoom()
}

// vacuumForRoom returns the free pages only if that ends the shortage. Otherwise
// they are safer in the file, where no other program can take them.
func (w *writer) vacuumForRoom() error {
	var pages int64
	err := w.conn.QueryRowContext(context.Background(), `PRAGMA freelist_count`).Scan(&pages)
	if missing := w.roomMissing(); err != nil || missing <= 0 || pages*pageSize < missing {
		return err
	}
	for ; err == nil && pages > 0; pages -= vacuumPages {
		if _, err = w.commitAnyway((*tx).vacuum); err == nil {
			err = w.checkpoint()
		}
	}
	return err
}

func (w *writer) roomMissing() int64 {
	free, total := diskSpace(w.store.opts.Dir)
	if total == 0 {
		return 0 // Only a write can tell.
	}
	return w.reserve.size + min(headroom, total/8) - w.reserve.left() - free
}

// lookForRoom pays back the reserve and ends the shortage, if the disk allows both.
func (w *writer) lookForRoom() {
	if w.full.Load() && w.roomMissing() <= 0 && !diskFull(w.reserve.fill(0)) {
		w.full.Store(false)
	}
	if w.full.Load() {
		w.store.health.setSpaceError(w.store.fullError())
	} else {
		w.store.health.setSpaceError(nil)
	}
}

// keepReserve makes the reserve, or what there is room for. It writes nothing once that is whole.
func (w *writer) keepReserve() error {
	if w.full.Load() {
		return nil
	}
	if err := w.reserve.fill(headroom); err != nil {
		w.store.opts.Log.Warn("cannot set room aside for a full disk", "file", w.reserve.path, "err", err)
	}
	return nil
}
