package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/lite/lite/pkg/datastore"
)

const (
	checkInterval = 2 * time.Second
	// lagLimit is how long this server may lack a revision that the database has, and still be ready.
	lagLimit = 3 * time.Second
	// stuckLimit is how long it may get no further, before it connects anew.
	stuckLimit = 10 * time.Second
)

// orphansSQL ends the sessions of lite's user that have written to the table, and then not heard from their client.
const orphansSQL = `
	SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
	WHERE datname = current_database() AND usename = current_user AND backend_xid IS NOT NULL
		AND wait_event = 'ClientRead' AND state_change < now() - interval '8 seconds' AND query NOT ILIKE 'COPY %'
		AND pid IN (SELECT pid FROM pg_locks WHERE relation = to_regclass('kine') AND mode = 'RowExclusiveLock')`

// Run compacts, and watches over the database, until ctx ends. It fails if this server's caches can no longer be trusted.
func (s *Store) Run(ctx context.Context) error {
	work, ctx := errgroup.WithContext(ctx)
	work.Go(func() error { return s.monitor(ctx) })
	work.Go(func() error {
		var due int64
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			// The checks report a database that is unwell.
			if err := s.compact(ctx, due); err != nil && ctx.Err() == nil && s.availability.Problem() == "" {
				s.availability.Log.Warn("cannot compact the datastore", "err", err)
			}
			due = s.Revision()
		}, s.settings.History)
		return nil
	})
	return work.Wait()
}

func (s *Store) monitor(ctx context.Context) error {
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	var owed, last int64 // a revision that the database had at owedAt, and this server's since movedAt
	var owedAt, movedAt time.Time
	for {
		known := s.Revision()
		highest, lost, err := s.check(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case s.dialect.missed.Load():
			return errors.New("another server has compacted changes that this one missed, or found the database restored: start lite again")
		case errors.Is(err, context.DeadlineExceeded):
			s.connections.HangUp()
		case err != nil:
		case lost != 0 || highest < known:
			return datastore.RollbackError{Lost: cmp.Or(lost, known), Floor: max(known, highest) + leapMargin}
		default:
			own := s.Revision()
			if own >= owed {
				owed, owedAt = highest, time.Now()
			}
			if own > last || own >= highest {
				last, movedAt = own, time.Now()
			}
			s.lagging.Store(time.Since(owedAt) > lagLimit)
			if s.lagging.Load() {
				err = fmt.Errorf("this server lags at revision %d of %d, as a transaction is left open or a connection hangs", own, highest)
			}
			if err != nil && time.Since(movedAt) > stuckLimit {
				movedAt = time.Now()
				s.connections.HangUp()
			}
		}
		if refusal := s.dialect.refusal.Load(); refusal != nil && err == nil {
			err = *refusal
			s.dropIdle()
		}
		s.availability.Note(err)
		select {
		case <-ctx.Done():
			return nil
		case <-s.dropped:
			return errors.New("kine has stopped following the database: start lite again")
		case <-ticker.C:
		}
	}
}

func (s *Store) check(ctx context.Context) (highest, lost int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	// First, as a standby may be behind.
	if err := s.checkWritable(ctx); err != nil {
		s.dropIdle()
		return 0, 0, err
	}
	var compacted, size int64
	if err := s.probe.QueryRowContext(ctx, `SELECT (SELECT max(id) FROM kine), `+compactedSQL+`, pg_total_relation_size('kine')`).
		Scan(&highest, &compacted, &size); err != nil {
		return 0, 0, err
	}
	s.compacted.Store(compacted)
	s.size.Store(size)
	s.endOrphans(ctx)
	lost, err = s.lossDetector.lost(ctx, s.probe)
	return highest, lost, err
}

// endOrphans frees the keys and revisions that a vanished client holds. If it may not, the lag shows.
func (s *Store) endOrphans(ctx context.Context) {
	var ended int
	if err := s.probe.QueryRowContext(ctx, orphansSQL).Scan(&ended); err == nil && ended > 0 {
		s.availability.Log.Warn("ended transactions that were left open in the datastore", "count", ended)
	}
}

func (s *Store) checkWritable(ctx context.Context) error {
	var readOnly bool
	err := s.probe.QueryRowContext(ctx, `SELECT current_setting('transaction_read_only')::bool`).Scan(&readOnly)
	if readOnly {
		return datastore.Refusal("PostgreSQL is read-only: promote it, lead the URL to the primary, " +
			"or turn default_transaction_read_only off")
	}
	return err
}

// dropIdle has new sessions made, as the name may lead to another host by now, or the user have other settings.
func (s *Store) dropIdle() {
	for db, size := range map[*sql.DB]int{s.db: poolSize, s.probe: 1} {
		db.SetMaxIdleConns(0)
		db.SetMaxIdleConns(size)
	}
}
