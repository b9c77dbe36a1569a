package sqlite

import (
	"context"
	"errors"
	"fmt"
)

// walLimit is the length at which the WAL is folded into the database. The file
// keeps this size, so that a commit overwrites blocks and its sync has no
// metadata to write.
const walLimit = 8 << 20

var errCheckpointBlocked = errors.New("another program is reading the database, so its write-ahead log keeps growing: close that program")

// limitWAL checkpoints once the WAL has outgrown its limit. SQLite's automatic
// checkpoint does not wait for readers, so under overlapping reads it never
// gets to start the log over.
func (w *writer) limitWAL() {
	size := fileSize(w.store.opts.path() + "-wal")
	// Trying again at every commit would slow writes to a crawl.
	if size > walLimit && size > w.failedAt+walLimit/4 {
		w.tryCheckpoint()
		w.shortenHistory()
	}
}

// retryCheckpoint lets a failure clear even if little is written.
func (w *writer) retryCheckpoint() error {
	if w.failedAt > 0 {
		w.tryCheckpoint()
	}
	return nil
}

func (w *writer) tryCheckpoint() {
	err := w.checkpoint()
	w.failedAt = 0
	if err != nil {
		w.failedAt = fileSize(w.store.opts.path() + "-wal")
	}
	w.store.health.checkpointed(explain(w.store.opts.path(), err))
}

// checkpoint moves the whole WAL into the database, so that the next commit
// starts the log over. Reads go on while it copies.
func (w *writer) checkpoint() error {
	return w.borrowing(w.store.opts.path(), w.checkpointNeed, w.moveWAL)
}

func (w *writer) moveWAL() error {
	var blocked, frames, moved int
	// The first pass waits for queries that need older pages of the file, and the
	// second for those that still read from the WAL. Later ones do neither.
	for _, mode := range []string{"PASSIVE", "RESTART"} {
		w.store.reader.wait()
		err := w.conn.QueryRowContext(context.Background(), `PRAGMA wal_checkpoint(`+mode+`)`).Scan(&blocked, &frames, &moved)
		if err != nil {
			return err
		}
	}
	if blocked != 0 {
		return errCheckpointBlocked
	}
	return nil
}

// cutWAL leaves only one new commit in the WAL. A truncating checkpoint would
// leave it empty for a moment, which after a crash looks like a lost log.
func (w *writer) cutWAL() error {
	if err := w.checkpoint(); err != nil {
		return err
	}
	limit := func(size int) error {
		_, err := w.conn.ExecContext(context.Background(), fmt.Sprintf(`PRAGMA journal_size_limit = %d`, size))
		return err
	}
	if err := limit(0); err != nil {
		return err
	}
	_, err := w.commitAnyway((*tx).saveClock)
	return errors.Join(err, limit(walLimit))
}
