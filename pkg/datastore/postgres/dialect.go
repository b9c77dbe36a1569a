package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/k3s-io/kine/pkg/drivers/generic"
	"github.com/k3s-io/kine/pkg/query"
	"github.com/k3s-io/kine/pkg/server"

	"github.com/lite/lite/pkg/datastore"
)

// dialect is kine's SQL, with nothing left open between two statements.
type dialect struct {
	*generic.Generic
	// gap says that kine's poll has stopped before a revision that has no row. Only the poll uses it.
	gap bool
	// missed says that such a revision has been compacted.
	missed atomic.Bool
	// refusal is why the last write failed, if that will last.
	refusal atomic.Pointer[datastore.Refusal]
}

// newDialect closes its connections when ctx ends.
func newDialect(ctx context.Context, connector driver.Connector) (*dialect, error) {
	options := query.Options{ParamCharacter: "$", Numbered: true, IntegerType: "INTEGER", ConflictPost: "ON CONFLICT DO NOTHING"}
	pool := generic.ConnectionPoolConfig{MaxOpen: poolSize, MaxIdle: poolSize, MaxIdleTime: time.Minute}
	g, err := generic.OpenDB(ctx, new(sync.WaitGroup), "pgx", connector, pool, options, nil)
	if err != nil {
		return nil, err
	}
	// The generic lists read every key of the range for each page. An empty list has one row, for the revisions.
	list := func(name, columns, upTo string) *query.Named {
		return query.New(fmt.Sprintf(`
			SELECT (%s), %s, page.* FROM (SELECT) one LEFT JOIN (
				SELECT %s FROM (
					SELECT DISTINCT ON (name) name AS key, id AS latest, deleted AS gone FROM kine
					WHERE name >= ? AND name < ? %s ORDER BY name, id DESC
				) keys JOIN kine ON id = latest WHERE gone = 0 OR ? ORDER BY key %s
			) page ON true ORDER BY name`, generic.CurrentRevSQL, compactedSQL, columns, upTo, query.LimitToken), options, name)
	}
	g.ListCurrentSQL, g.ListCurrentValSQL = list("ListCurrent", generic.Columns, ""), list("ListCurrentVal", generic.WithVal, "")
	g.GetRevisionAfterSQL = list("GetRevisionAfter", generic.Columns, "AND id <= ?")
	g.GetRevisionAfterValSQL = list("GetRevisionAfterVal", generic.WithVal, "AND id <= ?")
	g.GetSizeSQL = query.New(`SELECT pg_total_relation_size('kine')`, options, "GetSize")
	g.ErrCode = errorCode
	return &dialect{Generic: g}, nil
}

// TranslateStartKey continues a list after a key. Text cannot hold a zero byte.
func (d *dialect) TranslateStartKey(key string) string {
	if last, ok := strings.CutSuffix(key, "\x00"); ok {
		return last + "\x01"
	}
	return key
}

// BeginTx lets the one INSERT of a write commit by itself. A server that
// vanished before its COMMIT would hold a revision, for which all others wait.
func (d *dialect) BeginTx(ctx context.Context, options *sql.TxOptions) (server.Transaction, error) {
	if options != nil && options.Isolation == sql.LevelReadCommitted {
		return write{dialect: d}, nil
	}
	return d.Generic.BeginTx(ctx, options)
}

// A write has the methods that kine's Append calls.
type write struct {
	server.Transaction
	dialect *dialect
}

func (write) Commit() error   { return nil }
func (write) Rollback() error { return nil }

func (w write) Insert(ctx context.Context, key string, created, deleted bool, previous, ttl int64, value []byte) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	revision, err := w.dialect.Insert(ctx, key, created, deleted, previous, ttl, value)
	switch code := errorCode(err); {
	case err == nil && revision != 0:
		w.dialect.refusal.Store(nil)
	case code == pgerrcode.UniqueViolation:
		err = server.ErrKeyExists
	case code == pgerrcode.DiskFull, code == pgerrcode.InsufficientPrivilege, code == pgerrcode.ReadOnlySQLTransaction:
		w.dialect.refusal.Store(new(datastore.Refusal(err.Error() + ": check PostgreSQL's disk, and the rights of lite's user")))
	}
	// The row comes before the commit, and database/sql drops the outcome of that if ctx ends in between.
	return revision, cmp.Or(err, ctx.Err())
}

// PrepareAfter prepares nothing, as a pooler may run each statement in another session.
func (d *dialect) PrepareAfter(context.Context, int64) (*query.Stmt, error) {
	return &query.Stmt{}, nil
}

func (d *dialect) FillRetryDelay(context.Context) {
	d.gap = true
	time.Sleep(time.Millisecond) // most are writes that are about to commit
}

// QueryAfter is kine's poll. It answers only once a gap is closed, as kine
// passes over one after a second, and would miss a write that commits later.
func (d *dialect) QueryAfter(ctx context.Context, _ *query.Stmt, revision int64) (rows *sql.Rows, err error) {
	if d.gap {
		err = d.closeGap(ctx, revision+1)
		d.gap = err != nil
	}
	if err == nil {
		rows, err = d.After(ctx, "", "", revision, changeRows)
	}
	if err != nil {
		time.Sleep(pollEvery) // kine may try again at once
	}
	return rows, err
}

// closeGap waits for the write that has the revision, if there is one, and otherwise takes it.
func (d *dialect) closeGap(ctx context.Context, revision int64) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	compacted, err := d.GetCompactRevision(ctx)
	if err != nil {
		return err
	}
	if revision <= compacted {
		d.missed.Store(true)
		return server.ErrCompacted
	}
	return d.Fill(ctx, revision)
}
