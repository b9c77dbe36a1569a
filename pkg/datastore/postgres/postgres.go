// Package postgres keeps a cluster in PostgreSQL, through kine's driver.
//
// The driver makes the table, reads and writes keys, follows the other
// servers' writes and expires keys. lite serves the watches and compacts, as
// kine's code for both ends the process at faults that a restart of the
// database brings.
package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/k3s-io/kine/pkg/drivers"
	"github.com/k3s-io/kine/pkg/drivers/generic"
	"github.com/k3s-io/kine/pkg/drivers/pgsql"
	"github.com/k3s-io/kine/pkg/server"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datastore"
)

const (
	// pollEvery bounds how late a watch sees another server's write.
	pollEvery = 100 * time.Millisecond
	// connections leaves room for five servers under PostgreSQL's default limit.
	connections  = 14
	queryTimeout = 5 * time.Second
	setUpTimeout = 30 * time.Second
)

// Store is an open database.
type Store struct {
	*datastore.Front
	settings config.Datastore
	reach    datastore.Reach
	kine     server.Backend
	db       *sql.DB // for what kine does not do
	stop     context.CancelFunc
	dropped  chan struct{} // closed if kine ends the watch that feeds all others

	compacted, size atomic.Int64
}

// dataSource settles what kine would, so that its connections and lite's agree.
func dataSource(d config.Datastore) (string, error) {
	u, err := url.Parse(string(d.Endpoint))
	if err != nil {
		return "", errors.New("the URL cannot be read") // the error would show it
	}
	u.Scheme, u.Path = "postgres", "/"+strings.ToLower(cmp.Or(strings.Trim(u.Path, "/"), "kubernetes"))
	query := u.Query()
	for name, file := range map[string]string{"sslrootcert": d.CAFile, "sslcert": d.CertFile, "sslkey": d.KeyFile} {
		if file != "" {
			query.Set(name, file)
			query.Set("sslmode", cmp.Or(query.Get("sslmode"), "verify-full"))
		}
	}
	u.RawQuery = query.Encode()
	return u.String(), nil
}

// Open tries once. It makes the database if need be, and moves its revision up to floor.
func Open(ctx context.Context, d config.Datastore, floor int64, log *slog.Logger) (_ *Store, err error) {
	source, err := dataSource(d)
	if err != nil {
		return nil, err
	}
	parsed, err := pgx.ParseConfig(source)
	if err != nil {
		// Its own text has the URL.
		return nil, &config.Problems{Errors: []string{fmt.Sprintf("datastore-endpoint: %s, or its certificates: %v", d.Endpoint, errors.Unwrap(err))}}
	}
	s := &Store{settings: d, reach: datastore.Reach{Endpoint: d.Endpoint.String(), Log: log}, dropped: make(chan struct{}), db: stdlib.OpenDB(*parsed)}
	s.db.SetMaxOpenConns(4)
	life, stop := context.WithCancel(context.Background())
	s.stop = stop
	defer func() {
		if err != nil {
			stop()
			_ = s.db.Close()
		}
	}()
	ping, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	absent := s.db.PingContext(ping)
	if refusal, ok := errors.AsType[*pgconn.PgError](absent); absent != nil && (!ok || refusal.Code != pgerrcode.InvalidCatalogName) {
		return nil, absent
	}

	// kine would try for five minutes.
	setUp, cancel := context.WithTimeout(ctx, setUpTimeout)
	defer cancel()
	defer context.AfterFunc(setUp, stop)()
	if _, s.kine, err = pgsql.New(life, new(sync.WaitGroup), &drivers.Config{
		DataSourceName:       strings.TrimPrefix(source, "postgres://"),
		ConnectionPoolConfig: generic.ConnectionPoolConfig{MaxOpen: connections, MaxIdle: connections, MaxIdleTime: time.Minute},
		PollInterval:         pollEvery, PollBatchSize: 500, CompactBatchSize: compactRows,
	}); err != nil {
		return nil, cmp.Or(absent, err)
	}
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
	s.Front = datastore.NewFront(backend{s.kine, s}, s, changes.CurrentRevision)
	go s.follow(changes.Eventc)
	return s, nil
}

// leap must come before kine follows the table, or it would fill the gap row by row.
func (s *Store) leap(ctx context.Context, floor int64) error {
	if floor == 0 {
		return nil
	}
	_, err := s.db.ExecContext(ctx, `
		WITH gap AS (
			INSERT INTO kine (id, name, created, deleted, create_revision, prev_revision, lease)
			SELECT setval('kine_id_seq', $1), 'gap-' || $1, 0, 1, 0, 0, 0 WHERE $1 > (SELECT coalesce(max(id), 0) FROM kine) RETURNING id)
		UPDATE kine SET prev_revision = gap.id FROM gap WHERE name = 'compact_rev_key'`, floor)
	return err
}

// follow never waits for a watch, so kine has no cause to drop it.
func (s *Store) follow(changes <-chan server.EventBatch) {
	defer close(s.dropped)
	for batch := range changes {
		if batch.CurrentRev > s.Revision() {
			s.Publish(batch.CurrentRev, batch.Events)
		}
	}
}

// Close ends the watches and the connections.
func (s *Store) Close() error {
	s.Stop()
	s.stop()
	return s.db.Close()
}

// Stats never waits for the database.
func (s *Store) Stats() datastore.Stats {
	return datastore.Stats{Endpoint: s.reach.Endpoint, SizeBytes: s.size.Load(), Revision: s.Revision(), CompactRevision: s.CompactRevision(), Problem: s.reach.Problem()}
}
