package postgres

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/k3s-io/kine/pkg/server"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/datastore/etcdapi"
)

// backend is kine's, made safe against what concurrent writers and lost connections do to it.
type backend struct {
	server.Backend
	store *Store
}

// settled returns a revision, no older than the call, below which nothing more
// can commit. A revision is taken before its commit, so a list at the highest
// could lack a row that no watch from there would bring either.
func (b backend) settled(ctx context.Context, revision int64) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	// This also wakes kine's poll.
	highest, _, err := b.Get(ctx, server.HealthKey, 0, true)
	if err != nil {
		return 0, err
	}
	if revision > highest {
		return 0, server.ErrFutureRev
	} else if revision <= 0 {
		revision = highest
	}
	for b.store.Revision() < revision {
		if !channel.Sleep(ctx, 2*time.Millisecond) {
			return 0, ctx.Err()
		}
	}
	return revision, nil
}

func (b backend) List(ctx context.Context, key, end string, limit, revision int64, keysOnly bool) (int64, []*server.KeyValue, error) {
	at, err := b.settled(ctx, revision)
	if err != nil {
		return 0, nil, etcdapi.Quiet(err)
	}
	_, kvs, err := b.Backend.List(ctx, key, end, limit, at, keysOnly)
	// kine takes a connection that breaks among the rows for the end of them.
	if err == nil && (limit <= 0 || int64(len(kvs)) < limit) {
		var count int64
		_, count, err = b.Count(ctx, key, end, at)
		if err == nil && count > int64(len(kvs)) {
			err = errors.New("the connection to PostgreSQL broke during a list")
		}
	}
	if err != nil {
		return 0, nil, etcdapi.Quiet(err)
	}
	return at, kvs, nil
}

func (b backend) ListStream(ctx context.Context, key, end string, limit, revision int64, keysOnly bool) server.ListResult {
	at, err := b.settled(ctx, revision)
	if err != nil {
		kvs, errs := make(chan *server.KeyValue), make(chan error, 1)
		errs <- err
		close(kvs)
		return server.ListResult{KVc: kvs, Errorc: errs}
	}
	result := b.Backend.ListStream(ctx, key, end, limit, at, keysOnly)
	result.CurrentRevision = at
	return result
}

// Create checks its outcome. If a server has filled the row's revision as a
// gap meanwhile, kine writes nothing, and reports success or that the key exists.
func (b backend) Create(ctx context.Context, key string, value []byte, lease int64) (int64, error) {
	for {
		revision, err := b.Backend.Create(ctx, key, value, lease)
		exists, at := errors.Is(err, server.ErrKeyExists), revision
		if exists {
			at = 0
		} else if err != nil {
			return 0, etcdapi.Quiet(err)
		}
		current, kv, err := b.Get(ctx, key, at, false)
		switch {
		case err != nil:
			return 0, etcdapi.Quiet(err)
		case kv == nil:
		case !exists && kv.ModRevision == revision && bytes.Equal(kv.Value, value):
			return revision, nil
		default:
			return current, server.ErrKeyExists
		}
	}
}

func (b backend) Update(ctx context.Context, key string, value []byte, revision, lease int64) (int64, *server.KeyValue, bool, error) {
	current, kv, updated, err := b.Backend.Update(ctx, key, value, revision, lease)
	return current, kv, updated, etcdapi.Quiet(err)
}

// Delete does not count a key that is long gone as deleted, as kine's does.
func (b backend) Delete(ctx context.Context, key string, revision int64) (int64, *server.KeyValue, bool, error) {
	current, kv, deleted, err := b.Backend.Delete(ctx, key, revision)
	return current, kv, deleted && kv != nil, etcdapi.Quiet(err)
}

// Compact first waits for the poll. Otherwise it would stop short of the latest writes, and still report success.
func (b backend) Compact(ctx context.Context, revision int64) (int64, error) {
	current, err := b.settled(ctx, 0)
	if err != nil {
		return 0, err
	}
	if revision > current {
		return 0, server.ErrFutureRev
	}
	return current, b.store.compact(ctx, revision)
}
