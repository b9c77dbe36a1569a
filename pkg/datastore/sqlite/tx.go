package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"math"

	"github.com/k3s-io/kine/pkg/server"

	"github.com/lite/lite/pkg/datastore/etcdapi"
)

// tx is the writer's open transaction.
type tx struct {
	writer *writer
	// revision is the last one used, committed or not.
	revision int64
	events   []*server.Event
	bytes    int
	wrote    bool
	leased   bool
}

func (t *tx) statement(text string) (*sql.Stmt, error) {
	if stmt, ok := t.writer.statements[text]; ok {
		return stmt, nil
	}
	stmt, err := t.writer.conn.PrepareContext(context.Background(), text)
	if err == nil {
		t.writer.statements[text] = stmt
	}
	return stmt, err
}

// control runs a statement that changes no data.
func (t *tx) control(text string, args ...any) error {
	stmt, err := t.statement(text)
	if err == nil {
		_, err = stmt.Exec(args...)
	}
	return err
}

func (t *tx) exec(text string, args ...any) error {
	t.wrote = true
	return t.control(text, args...)
}

func (t *tx) query(text string, args []any, visit func(*sql.Rows) (bool, error)) error {
	stmt, err := t.statement(text)
	if err != nil {
		return err
	}
	return each(stmt, args, visit)
}

// latest returns the newest row of a key, which may be its deletion, or nil.
func (t *tx) latest(key string) (*row, error) {
	stmt, err := t.statement(getSQL)
	if err != nil {
		return nil, err
	}
	r, err := scanRow(stmt.QueryRow(key, int64(math.MaxInt64)).Scan)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	return r, err
}

// live returns the key's value if this row holds one. r may be nil.
func (r *row) live() *server.KeyValue {
	if r == nil || r.deleted {
		return nil
	}
	return &r.KeyValue
}

// append adds next as the row after prev, which is the key's latest or nil.
func (t *tx) append(prev *row, next row) (*server.KeyValue, error) {
	t.revision++
	next.ModRevision, next.CreateRevision = t.revision, t.revision
	event := &server.Event{Create: prev.live() == nil, Delete: next.deleted, KV: &next.KeyValue, PrevKV: prev.live()}
	var createRevision, prevRevision int64
	if prev != nil {
		prevRevision = prev.ModRevision
	}
	if !event.Create {
		createRevision, next.CreateRevision = prev.CreateRevision, prev.CreateRevision
	}
	err := t.exec(insertSQL, t.revision, next.Key, event.Create, next.deleted, createRevision, prevRevision, next.Lease, next.Value)
	if err == nil && next.Lease > 0 {
		t.leased = true
		err = t.exec(insertExpirySQL, deadline(t.writer.clock.now(), next.Lease).Milliseconds(), t.revision)
	}
	t.events = append(t.events, event)
	t.bytes += etcdapi.EventSize(event)
	return event.KV, err
}

func (t *tx) remove(prev *row) error {
	_, err := t.append(prev, row{KeyValue: server.KeyValue{Key: prev.Key}, deleted: true})
	return err
}

// saveClock always changes a page, so it also serves to force a commit.
func (t *tx) saveClock() error {
	c := t.writer.clock
	t.writer.clockSaved = c.now()
	return t.exec(setClockSQL, t.writer.clockSaved.Milliseconds(), c.wall().UnixMilli())
}
