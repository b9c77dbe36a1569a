package sqlite

import (
	"context"
	"database/sql"
	"time"
)

const (
	// clockSaveInterval is how often a commit also records the clock.
	clockSaveInterval = 10 * time.Second
	expireRows        = 100
	expireRetry       = 5 * time.Second
)

// clock measures the age of the database across restarts, and never goes back.
// While lite runs it is the monotonic clock. The time that lite was down counts
// only if the wall clock moved forward, so keys expire even on a device that
// wakes in 1970 at every boot.
type clock struct {
	base    time.Duration
	started time.Time
	wall    func() time.Time
}

func resumeClock(saved time.Duration, savedAt time.Time, wall func() time.Time) *clock {
	c := &clock{base: saved, started: time.Now(), wall: wall}
	if !savedAt.IsZero() {
		// The cap keeps a clock that is wrong at every boot from adding up to
		// an overflow.
		c.base += min(max(0, wall().Sub(savedAt)), 30*24*time.Hour)
	}
	return c
}

func (c *clock) now() time.Duration { return c.base + time.Since(c.started) }

// deadline is when a key written now expires. It is rounded up by at most a
// hundredth of the time to live, so that neighbours expire in one commit.
func deadline(now time.Duration, seconds int64) time.Duration {
	ttl := time.Duration(seconds) * time.Second
	step := ttl / 100
	return (now + ttl + step).Truncate(step)
}

// expireLoop deletes keys whose time to live is over.
func (s *Store) expireLoop(ctx context.Context) {
	for {
		wait, pending, err := s.expire(ctx)
		if err != nil {
			// The reader or the writer has reported it.
			wait, pending = expireRetry, true
		}
		var due <-chan time.Time
		if pending {
			due = time.After(wait)
		}
		select {
		case <-ctx.Done():
			return
		case <-due:
		case <-s.writer.expiryAdded:
		}
	}
}

// expire deletes some keys that are due, and says how long to wait for more.
func (s *Store) expire(ctx context.Context) (wait time.Duration, pending bool, err error) {
	var first sql.NullInt64
	err = s.read(ctx, func() error {
		return s.reader.db.QueryRow(`SELECT min(at) FROM lite_expiry`).Scan(&first)
	})
	if err != nil || !first.Valid {
		return 0, false, err
	}
	now := s.writer.clock.now()
	if wait := time.Duration(first.Int64)*time.Millisecond - now; wait > 0 {
		return wait, true, nil
	}
	return 0, true, s.writer.transact(ctx, func(tx *tx) error { return tx.expire(now) })
}

func (t *tx) expire(now time.Duration) error {
	type entry struct {
		at, id int64
		key    string
	}
	var due []entry
	err := t.query(`
		SELECT e.at, e.id, coalesce(k.name, '') FROM lite_expiry e LEFT JOIN kine k ON k.id = e.id
		WHERE e.at <= ? ORDER BY e.at, e.id LIMIT ?`,
		[]any{now.Milliseconds(), expireRows}, func(rows *sql.Rows) (bool, error) {
			var e entry
			err := rows.Scan(&e.at, &e.id, &e.key)
			due = append(due, e)
			return true, err
		})
	if err != nil {
		return err
	}
	for _, e := range due {
		latest, err := t.latest(e.key)
		// A key that was written again has a later entry of its own.
		if err == nil && latest.live() != nil && latest.ModRevision == e.id {
			err = t.remove(latest)
		}
		if err == nil {
			err = t.exec(`DELETE FROM lite_expiry WHERE at = ? AND id = ?`, e.at, e.id)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
