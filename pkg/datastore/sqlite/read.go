package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/k3s-io/kine/pkg/server"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/datastore/etcdapi"
)

// A read is cut into queries of at most this size. Each is its own SQLite
// transaction, and all ask for the same revision, so together they are one
// snapshot while none of them keeps a checkpoint waiting.
const (
	pageRows  = 1000
	pageBytes = 1 << 20
	countRows = 10_000
)

// liveSQL yields the latest row of each key in [?1, ?2) that exists at revision
// ?3, up to ?4 of them, from the index alone.
const liveSQL = `
	SELECT name, max(id) AS id FROM kine
	WHERE name >= ?1 AND name < ?2 AND id <= ?3
	GROUP BY name HAVING deleted = 0 ORDER BY name LIMIT ?4`

// rowColumns are the columns that scanRow reads, of the table k.
const rowColumns = `k.id, k.name, k.deleted, k.create_revision, k.lease`

const (
	getSQL = `SELECT ` + rowColumns + `, k.value FROM kine k
		WHERE name = ? AND id <= ? ORDER BY id DESC LIMIT 1`
	listSQL = `SELECT ` + rowColumns + `, iif(?5, NULL, k.value)
		FROM (` + liveSQL + `) l CROSS JOIN kine k ON k.id = l.id ORDER BY l.name`
	countSQL   = `SELECT count(*), coalesce(max(name), '') FROM (` + liveSQL + `)`
	changesSQL = `SELECT ` + rowColumns + `, k.value, p.id, p.lease, p.value
		FROM kine k NOT INDEXED LEFT JOIN kine p ON p.id = k.prev_revision AND p.deleted = 0
		WHERE k.id BETWEEN ?1 AND ?2 AND k.name >= ?3 AND k.name < ?4
			AND (k.created OR k.prev_revision != 0)
		ORDER BY k.id`
)

// row is one revision of a key.
type row struct {
	server.KeyValue
	deleted bool
}

func scanRow(scan func(...any) error, more ...any) (*row, error) {
	r := &row{}
	err := scan(append([]any{&r.ModRevision, &r.Key, &r.deleted, &r.CreateRevision, &r.Lease, &r.Value}, more...)...)
	if r.CreateRevision == 0 {
		r.CreateRevision = r.ModRevision
	}
	return r, err
}

// reader is the pool of connections that only read.
type reader struct {
	db                                  *sql.DB
	get, list, count, changes, snapshot *sql.Stmt

	// slots has a value for each connection that is in use.
	slots  chan struct{}
	mu     sync.RWMutex // held for reading during each query
	closed bool
}

func newReader(f *file) (*reader, error) {
	// More queries than processors would only take time from the writer.
	connections := min(4, max(2, runtime.GOMAXPROCS(0)))
	// Any commit empties these connections' caches, so larger ones would not pay.
	db, err := f.open(connections, "busy_timeout(5000)", "query_only(1)", "cache_size(-256)")
	if err != nil {
		return nil, err
	}
	db.SetConnMaxIdleTime(time.Minute)
	r := &reader{db: db, slots: make(chan struct{}, connections)}
	err = prepare(db.Prepare, map[**sql.Stmt]string{
		&r.get: getSQL, &r.list: listSQL, &r.count: countSQL, &r.changes: changesSQL, &r.snapshot: snapshotSQL,
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return r, nil
}

// wait returns once the queries that are in flight have ended.
func (r *reader) wait() {
	r.mu.Lock()
	defer r.mu.Unlock()
}

// drain waits for the queries in flight and refuses new ones.
func (r *reader) drain() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
}

// read runs one short query. It is not interrupted when ctx ends, because that
// would cost the connection.
func (s *Store) read(ctx context.Context, query func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := channel.Send(ctx, s.reader.slots, struct{}{}); err != nil {
		return err
	}
	defer func() { <-s.reader.slots }()
	s.reader.mu.RLock()
	defer s.reader.mu.RUnlock()
	if s.reader.closed {
		return errClosed
	}
	if err := query(); err != nil {
		err = fmt.Errorf("reading from the datastore: %w", explain(s.opts.path(), err))
		s.health.readFailed(err)
		return err
	}
	return nil
}

// readAt is read for a query that needs the history from revision on.
// Compaction gives up a revision before it deletes any row, so if the revision
// is still there afterwards, the query missed nothing.
func (s *Store) readAt(ctx context.Context, revision int64, query func() error) error {
	if revision > s.Revision() {
		return server.ErrFutureRev
	}
	if revision >= s.CompactRevision() {
		if err := s.read(ctx, query); err != nil {
			return err
		}
	}
	if revision < s.CompactRevision() {
		return server.ErrCompacted
	}
	return nil
}

// at calls read with the revision asked for, or with the current one for zero,
// and returns the current revision.
func (s *Store) at(revision int64, read func(revision int64) error) (int64, error) {
	for {
		current := s.Revision()
		if revision > 0 {
			return max(current, revision), read(revision)
		}
		if err := read(current); !errors.Is(err, server.ErrCompacted) {
			return current, err
		}
	}
}

func (s *Store) get(ctx context.Context, key string, revision int64) (kv *server.KeyValue, err error) {
	err = s.readAt(ctx, revision, func() error {
		return each(s.reader.get, []any{key, revision}, func(rows *sql.Rows) (bool, error) {
			r, err := scanRow(rows.Scan)
			if err == nil && !r.deleted {
				kv = &r.KeyValue
			}
			return false, err
		})
	})
	return kv, err
}

// scan hands the keys in a range to visit, in order, one page at a time. No
// query is open while visit runs. A limit of zero means all.
func (s *Store) scan(
	ctx context.Context, keys etcdapi.KeyRange, revision, limit int64, keysOnly bool, visit func([]*server.KeyValue) error,
) error {
	for seen := int64(0); ; {
		want := int64(pageRows)
		if limit > 0 {
			want = min(want, limit-seen)
		}
		var page []*server.KeyValue
		size := 0
		err := s.readAt(ctx, revision, func() error {
			return each(s.reader.list, []any{keys.Start, keys.End, revision, want, keysOnly}, func(rows *sql.Rows) (bool, error) {
				r, err := scanRow(rows.Scan)
				page = append(page, &r.KeyValue)
				size += len(r.Value)
				return size < pageBytes, err
			})
		})
		if err != nil || len(page) == 0 {
			return err
		}
		keys.Start = etcdapi.Successor(page[len(page)-1].Key)
		seen += int64(len(page))
		last := seen == limit || int64(len(page)) < want && size < pageBytes
		if err := visit(page); err != nil || last {
			return err
		}
	}
}

func (s *Store) count(ctx context.Context, keys etcdapi.KeyRange, revision int64) (total int64, err error) {
	for {
		var n int64
		var last string
		err := s.readAt(ctx, revision, func() error {
			return s.reader.count.QueryRow(keys.Start, keys.End, revision, countRows).Scan(&n, &last)
		})
		total += n
		if err != nil || n < countRows {
			return total, err
		}
		keys.Start = etcdapi.Successor(last)
	}
}

// Changes implements History.
func (s *Store) Changes(ctx context.Context, start, end string, first, last int64) (events []*server.Event, reached int64, err error) {
	reached = min(last, first+pageRows-1)
	size := 0
	err = s.readAt(ctx, first-1, func() error {
		return each(s.reader.changes, []any{first, reached, start, end}, func(rows *sql.Rows) (bool, error) {
			var prevRevision, prevLease sql.NullInt64
			var prevValue []byte
			r, err := scanRow(rows.Scan, &prevRevision, &prevLease, &prevValue)
			event := &server.Event{Create: r.CreateRevision == r.ModRevision, Delete: r.deleted, KV: &r.KeyValue}
			if prevRevision.Valid {
				event.PrevKV = &server.KeyValue{
					Key: r.Key, Value: prevValue, Lease: prevLease.Int64,
					CreateRevision: r.CreateRevision, ModRevision: prevRevision.Int64,
				}
			}
			events = append(events, event)
			size += etcdapi.EventSize(event)
			if size >= pageBytes {
				reached = r.ModRevision
			}
			return size < pageBytes, err
		})
	})
	return events, reached, err
}
