package sqlite

import (
	"context"

	"github.com/k3s-io/kine/pkg/server"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/datastore/etcdapi"
)

// maxValueBytes is the most that etcd's client sends. It also bounds how far
// one commit can take the WAL past its limit.
const maxValueBytes = 2 << 20

// fitsEtcd reports whether an etcd with default settings takes a write, whose request has the key three times.
func fitsEtcd(key string, value []byte) bool { return len(value)+3*len(key)+256 <= 1536<<10 }

// backend is the store as kine's server package sees it. As in kine, a lease is
// a time to live in seconds.
type backend struct{ *Store }

var _ server.Backend = backend{}

// Start has nothing left to do: Open starts the writer and Run the upkeep.
func (backend) Start(context.Context) error { return nil }

func (b backend) CurrentRevision(context.Context) (int64, error) { return b.Revision(), nil }

func (b backend) DbSize(context.Context) (int64, error) { return fileSize(b.opts.path()), nil }

// Get returns the revision that it read at. kine reports it as that of a create
// which failed, together with the value, so the two must agree.
func (b backend) Get(ctx context.Context, key string, revision int64, keysOnly bool) (current int64, kv *server.KeyValue, err error) {
	current, err = b.at(revision, func(revision int64) (err error) {
		kv, err = b.get(ctx, key, revision)
		return err
	})
	if kv != nil && keysOnly {
		kv.Value = nil
	}
	if revision > 0 {
		current = revision
	}
	return current, kv, etcdapi.Quiet(err)
}

func (b backend) List(
	ctx context.Context, key, end string, limit, revision int64, keysOnly bool,
) (current int64, kvs []*server.KeyValue, err error) {
	current, err = b.at(revision, func(revision int64) error {
		kvs = nil
		return b.scan(ctx, etcdapi.Range(key, end), revision, limit, keysOnly, func(page []*server.KeyValue) error {
			kvs = append(kvs, page...)
			return nil
		})
	})
	if err != nil {
		return 0, nil, etcdapi.Quiet(err)
	}
	return current, kvs, nil
}

func (b backend) ListStream(ctx context.Context, key, end string, limit, revision int64, keysOnly bool) server.ListResult {
	current := b.Revision()
	if revision <= 0 {
		revision = current
	}
	kvs, errs := make(chan *server.KeyValue, 4), make(chan error, 1)
	go func() {
		defer close(kvs)
		errs <- b.scan(ctx, etcdapi.Range(key, end), revision, limit, keysOnly, func(page []*server.KeyValue) error {
			for _, kv := range page {
				if err := channel.Send(ctx, kvs, kv); err != nil {
					return err
				}
			}
			return nil
		})
	}()
	return server.ListResult{CurrentRevision: current, KVc: kvs, Errorc: errs}
}

func (b backend) Count(ctx context.Context, key, end string, revision int64) (current, count int64, err error) {
	current, err = b.at(revision, func(revision int64) (err error) {
		count, err = b.count(ctx, etcdapi.Range(key, end), revision)
		return err
	})
	return current, count, etcdapi.Quiet(err)
}

func (b backend) Create(ctx context.Context, key string, value []byte, lease int64) (int64, error) {
	revision, _, created, err := b.Update(ctx, key, value, 0, lease)
	if err == nil && !created {
		err = server.ErrKeyExists
	}
	return revision, err
}

// Update writes the key if its latest revision is the one given, or zero and it
// does not exist. Either way it returns what the key then holds.
func (b backend) Update(ctx context.Context, key string, value []byte, revision, lease int64) (int64, *server.KeyValue, bool, error) {
	if len(value) > maxValueBytes {
		return 0, nil, false, etcdapi.Quiet(rpctypes.ErrGRPCRequestTooLarge)
	}
	return b.swap(ctx, key, func(tx *tx, prev *row) (*server.KeyValue, bool, error) {
		var found int64
		if prev.live() != nil {
			found = prev.ModRevision
		}
		if revision != found && revision != etcdapi.AnyRevision {
			return prev.live(), false, nil
		}
		// So the cluster can always move to etcd. What is larger already can still be changed, and finalized.
		if !fitsEtcd(key, value) && (prev.live() == nil || fitsEtcd(key, prev.Value)) {
			return nil, false, rpctypes.ErrGRPCRequestTooLarge
		}
		if err := tx.writer.admit(prev, value); err != nil {
			return nil, false, err
		}
		kv, err := tx.append(prev, row{KeyValue: server.KeyValue{Key: key, Value: value, Lease: lease}})
		return kv, true, err
	})
}

// Delete removes the key if its latest revision is the one given, or whatever
// it is for zero.
func (b backend) Delete(ctx context.Context, key string, revision int64) (int64, *server.KeyValue, bool, error) {
	return b.swap(ctx, key, func(tx *tx, prev *row) (*server.KeyValue, bool, error) {
		if kv := prev.live(); kv == nil || revision != 0 && kv.ModRevision != revision {
			return kv, false, nil
		}
		err := tx.remove(prev)
		return &server.KeyValue{Key: key, ModRevision: tx.revision}, true, err
	})
}

// swap runs a conditional change to one key.
func (b backend) swap(
	ctx context.Context, key string, change func(*tx, *row) (*server.KeyValue, bool, error),
) (int64, *server.KeyValue, bool, error) {
	var result struct {
		revision int64
		kv       *server.KeyValue
		changed  bool
	}
	err := b.writer.transact(ctx, func(tx *tx) error {
		prev, err := tx.latest(key)
		if err == nil {
			result.kv, result.changed, err = change(tx, prev)
			result.revision = tx.revision
		}
		return err
	})
	if err != nil {
		return 0, nil, false, etcdapi.Quiet(err)
	}
	return result.revision, result.kv, result.changed, nil
}

func (b backend) Compact(ctx context.Context, revision int64) (int64, error) {
	current := b.Revision()
	if revision > current {
		return current, server.ErrFutureRev
	}
	return current, b.compact(ctx, revision)
}

func (b backend) Watch(ctx context.Context, revision int64) server.WatchResult {
	return b.WatchAll(ctx, revision)
}
