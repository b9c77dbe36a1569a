package etcdapi

import (
	"context"

	"github.com/k3s-io/kine/pkg/server"

	"github.com/lite/lite/pkg/channel"
)

// Follower reads the changes to some keys at its own pace, with no etcd client in between. It belongs to one goroutine.
type Follower struct {
	store *Server
	sub   *subscription
	// Changed has a value whenever Read may have something new.
	Changed <-chan struct{}
}

// Follow starts with the first change after a revision. The keys must be of one kind.
func (f *Server) Follow(keys KeyRange, after int64) *Follower {
	wake := make(chan struct{}, 1)
	channel.Signal(wake)
	sub := f.feed.subscribe(keys, after+1, wake)
	f.feed.skipQuiet(sub)
	return &Follower{store: f, sub: sub, Changed: wake}
}

// Read visits every change up to now that it has not visited yet, and returns the revision that it has got to.
func (w *Follower) Read(ctx context.Context, visit func(*server.Event) error) (reached int64, err error) {
	err = w.store.deliver(ctx, w.sub, func(batch server.EventBatch) error {
		for _, event := range batch.Events {
			if err := visit(event); err != nil {
				return err
			}
		}
		return nil
	})
	return w.sub.next - 1, err
}

// Close releases what has not been read.
func (w *Follower) Close() { w.store.feed.unsubscribe(w.sub) }

// Scan visits the keys as they were at a revision, and holds only a few at a time. A limit of zero means all, and a revision of zero
// the latest. It returns the store's revision, which is that latest one.
func (f *Server) Scan(
	ctx context.Context, keys KeyRange, revision, limit int64, keysOnly bool, visit func(*server.KeyValue) error,
) (current int64, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	list := f.backend.ListStream(ctx, keys.Start, keys.End, limit, revision, keysOnly)
	for kv := range list.KVc {
		if err := visit(kv); err != nil {
			return list.CurrentRevision, err
		}
	}
	return list.CurrentRevision, Unquiet(<-list.Errorc)
}
