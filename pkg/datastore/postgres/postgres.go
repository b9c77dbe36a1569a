// Package postgres keeps a cluster in PostgreSQL, through kine.
//
// kine reads and writes keys, follows the other servers' writes and expires
// keys. lite serves the watches and compacts, as kine's code for both ends the
// process at faults that a restart of the database brings. It also makes the
// connections, as kine's wait for ever.
package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/k3s-io/kine/pkg/drivers"
	"github.com/k3s-io/kine/pkg/logstructured"
	"github.com/k3s-io/kine/pkg/logstructured/sqllog"
	"github.com/k3s-io/kine/pkg/server"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/datastore/etcdapi"
	"github.com/lite/lite/pkg/status"
)

const (
	// pollEvery bounds how late a watch sees another server's write.
	pollEvery = 100 * time.Millisecond
	// poolSize leaves room for five servers under PostgreSQL's default limit.
	poolSize     = 17
	queryTimeout = 5 * time.Second
	// silence is the longest that anything waits for the database.
	silence = 25 * time.Second
	// connectTimeout is for each host, and leaves a query time to try the next.
	connectTimeout = 3 * time.Second
	// leapMargin covers the revisions that a server had not recorded when it was killed.
	leapMargin   = 1_000_000
	setUpTimeout = 30 * time.Second
)

// Store is an open database.
type Store struct {
	*etcdapi.Server
	settings     config.Datastore
	availability datastore.Availability
	kine         server.Backend
	dialect      *dialect
	db           *sql.DB // kine's
	probe        *sql.DB // one connection, for which no request competes
	stop         context.CancelFunc
	dropped      chan struct{} // closed if kine ends the watch that feeds all others

	connections     datastore.Connections
	lossDetector    lossDetector
	compacted, size atomic.Int64
	lagging         atomic.Bool
}

// Open tries once. It makes the database if need be, and moves its revision past floor.
func Open(ctx context.Context, d config.Datastore, floor int64, log *slog.Logger) (*Store, error) {
	return open(ctx, d, floor, log, 0)
}

func open(ctx context.Context, d config.Datastore, floor int64, log *slog.Logger, progressInterval time.Duration) (_ *Store, err error) {
	parsed, err := parse(d)
	if err != nil {
		return nil, err
	}
	s := &Store{settings: d, availability: datastore.Availability{Endpoint: d.Endpoint.String(), Log: log}, dropped: make(chan struct{})}
	s.connections.Silence = silence
	parsed.DialFunc, parsed.ConnectTimeout = s.connections.Dial, cmp.Or(parsed.ConnectTimeout, connectTimeout)
	unprepared := *parsed
	if parsed.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
		unprepared.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	s.probe = stdlib.OpenDB(unprepared)
	s.probe.SetMaxOpenConns(1)
	life, stop := context.WithCancel(context.Background())
	s.stop = stop
	defer func() {
		if err != nil {
			_ = s.disconnect()
		}
	}()
	// kine would try for five minutes.
	setUp, cancel := context.WithTimeout(ctx, setUpTimeout)
	defer cancel()
	defer context.AfterFunc(setUp, func() { _ = s.disconnect() })()
	if err := reachOrCreate(setUp, s.probe, unprepared); err != nil {
		return nil, explainTLS(err)
	}
	if pooled, err := isPooled(setUp, s.probe); err != nil {
		return nil, err
	} else if pooled {
		parsed = &unprepared
	}
	if err := s.checkWritable(setUp); err != nil {
		return nil, err
	}
	s.endOrphans(setUp)
	if err := ensureTable(setUp, s.probe); err != nil {
		return nil, err
	}
	s.dialect, err = newDialect(life, stdlib.GetConnector(*parsed))
	if err != nil {
		return nil, err
	}
	s.db = s.dialect.DB
	s.kine = logstructured.New(sqllog.New(s.dialect, new(sync.WaitGroup), &drivers.Config{
		PollInterval: pollEvery, PollBatchSize: changeRows, CompactBatchSize: compactRows,
	}))
	if err := s.leap(setUp, floor); err != nil {
		return nil, err
	}
	if err := s.kine.Start(life); err != nil {
		return nil, err
	}
	changes := s.kine.Watch(life, 0)
	if changes.CurrentRevision == 0 {
		return nil, errors.New("cannot follow the table kine")
	}
	if err := s.lossDetector.begin(setUp, s.probe, changes.CurrentRevision); err != nil {
		return nil, err
	}
	s.Server = etcdapi.New(backend{s.kine, s}, s, changes.CurrentRevision, progressInterval)
	go s.follow(changes.Eventc)
	return s, nil
}

// leap must come before kine follows the table, or it would fill the gap row by row.
func (s *Store) leap(ctx context.Context, floor int64) error {
	if floor == 0 {
		return nil
	}
	// With no arguments, these are one transaction. The lock makes servers take turns.
	_, err := s.db.ExecContext(ctx, fmt.Sprintf(`
		LOCK TABLE kine IN EXCLUSIVE MODE;
		WITH gap AS (
			INSERT INTO kine (id, name, created, deleted, create_revision, prev_revision, lease)
			SELECT setval('kine_id_seq', %[2]d), 'gap-%[2]d', 0, 1, 0, 0, 0
			WHERE %[1]d > (SELECT coalesce(max(id), 0) FROM kine) RETURNING id)
		UPDATE kine SET prev_revision = gap.id FROM gap WHERE name = 'compact_rev_key'`, floor, floor+leapMargin))
	return err
}

// follow never waits for a watch, so kine has no cause to drop it.
func (s *Store) follow(changes <-chan server.EventBatch) {
	defer close(s.dropped)
	for batch := range changes {
		if batch.CurrentRev > s.Revision() {
			if len(batch.Events) > 0 {
				s.lossDetector.record(batch.Events[len(batch.Events)-1].KV)
			}
			s.Publish(batch.CurrentRev, batch.Events)
		}
	}
}

// Close ends the watches and the connections.
func (s *Store) Close() error {
	s.Stop()
	return s.disconnect()
}

func (s *Store) disconnect() error {
	s.stop()
	// Closing waits for the queries.
	defer time.AfterFunc(100*time.Millisecond, s.connections.HangUp).Stop()
	return s.probe.Close()
}

// Stats never waits for the database.
func (s *Store) Stats() status.Datastore {
	return status.Datastore{
		Endpoint: s.availability.Endpoint, SizeBytes: s.size.Load(), Revision: s.Revision(), CompactRevision: s.CompactRevision(),
		Problem: s.availability.Problem(), Lagging: s.lagging.Load(),
	}
}
