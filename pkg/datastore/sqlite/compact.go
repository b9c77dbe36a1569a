package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lite/lite/pkg/channel"
)

// Upkeep runs in steps of at most this size, which queue with the writes.
const (
	sweepRows   = 250
	sweepBytes  = 8 << 20
	vacuumPages = 1 << 20 / pageSize

	// Free pages up to this many, or a quarter of the file, are kept for reuse.
	sparePages = 1 << 20 / pageSize
)

// history tracks which revisions can still be read.
type history struct {
	// oldest is the oldest revision that readers may ask for.
	oldest atomic.Int64
	// swept is the revision below which obsolete rows are gone from the file.
	swept atomic.Int64

	// mu is held to advance oldest, and held for reading to keep it where it is.
	mu sync.RWMutex
}

func (h *history) init(compacted int64) {
	h.oldest.Store(compacted)
	h.swept.Store(compacted)
}

// CompactRevision returns the oldest revision that can still be read. It makes
// Store an etcd3.Compactor, which is how the watch cache learns of compaction.
func (s *Store) CompactRevision() int64 { return s.history.oldest.Load() }

// compactLoop samples the revision five times in each History, and compacts to
// the sample that has reached that age. It uses only the monotonic clock.
func (s *Store) compactLoop(ctx context.Context) {
	const samples = 5
	interval := s.opts.History / samples
	// History from before this start goes in the first round, or a server that
	// restarts often would never compact. The watch cache does not reach back
	// that far anyway.
	due := make([]int64, samples)
	for i := range due {
		due[i] = s.Revision()
	}
	timer := time.NewTimer(interval / 6)
	defer timer.Stop()
	for {
		s.waitForSpace(ctx)
		_ = s.writer.between(ctx, s.writer.keepReserve) // It fails only when ctx ends.
		var target int64
		select {
		case <-ctx.Done():
			return
		case <-s.writer.diskPressure:
			// The writer has given up history, whose pages the next writes need.
			if err := s.compact(ctx, 0); ctx.Err() == nil {
				s.health.compacted(err)
			}
			continue
		case <-timer.C:
			timer.Reset(interval)
			target, due = due[0], append(due[1:], s.Revision())
		}
		err := s.compact(ctx, target)
		if err == nil {
			err = s.shrink(ctx, false)
		}
		if s.writer.between(ctx, s.writer.retryCheckpoint) == nil && ctx.Err() == nil {
			s.health.compacted(err)
		}
	}
}

// waitForSpace returns once the disk is not full. Until then, history lasts for one round.
func (s *Store) waitForSpace(ctx context.Context) {
	for s.writer.full.Load() {
		revision := s.Revision()
		if _, err := channel.Receive(ctx, time.After(fullEvery)); err != nil {
			return
		}
		_ = s.writer.between(ctx, func() error { // It fails only when ctx ends.
			s.writer.reclaimSpace(revision)
			return s.writer.retryCheckpoint()
		})
	}
}

// compact gives up the history before revision and deletes its rows.
func (s *Store) compact(ctx context.Context, revision int64) error {
	h := &s.history
	h.forget(revision)
	for h.swept.Load() < h.oldest.Load() {
		var reached int64
		err := s.writer.transact(ctx, func(tx *tx) (err error) {
			reached, err = tx.sweep(h.oldest.Load())
			return err
		})
		if err != nil {
			return err
		}
		h.swept.Store(reached)
	}
	return nil
}

// forget refuses reads before revision from now on.
func (h *history) forget(revision int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.oldest.Store(max(h.oldest.Load(), revision))
}

// tryForget is forget for the writer, which must not wait for a snapshot.
func (h *history) tryForget(revision int64) bool {
	if !h.mu.TryLock() {
		return false
	}
	defer h.mu.Unlock()
	h.oldest.Store(max(h.oldest.Load(), revision))
	return true
}

// sweep takes one step from the compacted revision towards target. For each row
// that it passes, it deletes the one which that row replaced, and the row itself
// if it is a deletion. The row at target is not passed, so the last row, which
// carries the current revision, always stays.
func (t *tx) sweep(target int64) (reached int64, err error) {
	var obsolete []int64
	rows, size := 0, 0
	reached = target
	err = t.query(`
		SELECT k.id, k.deleted, k.prev_revision, coalesce(length(p.value), 0)
		FROM kine k LEFT JOIN kine p ON p.id = k.prev_revision
		WHERE k.id >= max(2, (SELECT prev_revision FROM kine WHERE id = 1)) AND k.id < ? ORDER BY k.id`,
		[]any{target}, func(r *sql.Rows) (bool, error) {
			var id, prev int64
			var deleted bool
			var prevSize int
			if err := r.Scan(&id, &deleted, &prev, &prevSize); err != nil {
				return false, err
			}
			if rows == sweepRows || size >= sweepBytes {
				reached = id
				return false, nil
			}
			rows, size = rows+1, size+prevSize
			if prev != 0 {
				obsolete = append(obsolete, prev)
			}
			if deleted {
				obsolete = append(obsolete, id)
			}
			return true, nil
		})
	if err != nil {
		return 0, err
	}
	for _, id := range obsolete {
		if err := t.exec(`DELETE FROM kine WHERE id = ?`, id); err != nil {
			return 0, err
		}
	}
	return reached, t.exec(`UPDATE kine SET prev_revision = max(prev_revision, ?) WHERE id = 1`, reached)
}

// shrink returns free pages to the file system: all of them if forced, and
// otherwise only once there are more than new rows are likely to need.
func (s *Store) shrink(ctx context.Context, force bool) error {
	var free, total int64
	err := s.read(ctx, func() error {
		return s.reader.db.QueryRow(`SELECT * FROM pragma_freelist_count, pragma_page_count`).Scan(&free, &total)
	})
	if err != nil || free == 0 || !force && free <= max(sparePages, total/4) {
		return err
	}
	for ; free > 0; free -= vacuumPages {
		if err := s.writer.transact(ctx, (*tx).vacuum); err != nil {
			return err
		}
	}
	// The file is cut only by a checkpoint.
	return s.writer.between(ctx, s.writer.checkpoint)
}

func (t *tx) vacuum() error { return t.exec(fmt.Sprintf(`PRAGMA incremental_vacuum(%d)`, vacuumPages)) }

// Purge forgets all history now and drops the free pages and the WAL's frames,
// where replaced values would otherwise linger.
func (s *Store) Purge(ctx context.Context) error {
	var revision int64
	err := s.writer.transact(ctx, func(tx *tx) error {
		// Compaction spares what the last row replaced, so add a last row.
		tx.revision++
		revision = tx.revision
		return tx.exec(insertGapSQL, revision)
	})
	if err != nil {
		return err
	}
	if err := s.compact(ctx, revision); err != nil {
		return err
	}
	if err := s.shrink(ctx, true); err != nil {
		return err
	}
	return s.writer.between(ctx, s.writer.cutWAL)
}
