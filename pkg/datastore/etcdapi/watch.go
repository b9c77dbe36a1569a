package etcdapi

import (
	"context"
	"errors"
	"time"

	"github.com/k3s-io/kine/pkg/server"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lite/lite/pkg/channel"
)

// watchStream serves one etcd watch stream. A single goroutine sends both the
// events and the progress notices, so a notice cannot overtake an event.
type watchStream struct {
	store   *Server
	send    func(*pb.WatchResponse) error
	wake    chan struct{}
	watches map[int64]*watch
	lastID  int64
}

type watch struct {
	*subscription
	prevKV, progress bool
}

// serveWatches answers requests until ctx ends.
func (f *Server) serveWatches(ctx context.Context, requests <-chan *pb.WatchRequest, send func(*pb.WatchResponse) error) error {
	w := &watchStream{store: f, send: send, wake: make(chan struct{}, 1), watches: map[int64]*watch{}}
	defer func() {
		for id := range w.watches {
			w.remove(id)
		}
	}()
	ticker := time.NewTicker(f.progressInterval)
	defer ticker.Stop()
	for {
		var err error
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-w.wake:
			err = w.flush(ctx)
		case <-ticker.C:
			err = w.notify(ctx, false)
		case request := <-requests:
			err = w.handle(ctx, request)
		}
		if err != nil {
			return err
		}
	}
}

func (w *watchStream) handle(ctx context.Context, request *pb.WatchRequest) error {
	switch r := request.RequestUnion.(type) {
	case *pb.WatchRequest_CreateRequest:
		return w.create(r.CreateRequest)
	case *pb.WatchRequest_CancelRequest:
		if id := r.CancelRequest.WatchId; w.remove(id) {
			return w.send(&pb.WatchResponse{Header: header(w.store.Revision()), WatchId: id, Canceled: true})
		}
	case *pb.WatchRequest_ProgressRequest:
		return w.notify(ctx, true)
	}
	return nil
}

func (w *watchStream) create(r *pb.WatchCreateRequest) error {
	if r.WatchId != clientv3.AutoWatchID || len(r.Filters) > 0 || r.StartRevision < 0 {
		reason := server.ErrInvalidWatch
		if r.StartRevision < 0 {
			reason = server.ErrCompacted
		}
		return w.send(&pb.WatchResponse{
			Header: header(w.store.Revision()), WatchId: clientv3.InvalidWatchID,
			Created: true, Canceled: true, CancelReason: reason.Error(),
		})
	}
	revision := w.store.Revision()
	start := r.StartRevision
	if start == 0 {
		start = revision + 1
	}
	sub := w.store.feed.subscribe(Range(string(r.Key), string(r.RangeEnd)), start, w.wake)
	w.lastID++
	w.watches[w.lastID] = &watch{subscription: sub, prevKV: r.PrevKv, progress: r.ProgressNotify}
	channel.Signal(w.wake)
	return w.send(&pb.WatchResponse{Header: header(revision), WatchId: w.lastID, Created: true})
}

func (w *watchStream) remove(id int64) bool {
	watch, ok := w.watches[id]
	if ok {
		w.store.feed.unsubscribe(watch.subscription)
		delete(w.watches, id)
	}
	return ok
}

// flush sends every watch the events that it is owed.
func (w *watchStream) flush(ctx context.Context) error {
	for id, watch := range w.watches {
		err := w.store.deliver(ctx, watch.subscription, func(batch server.EventBatch) error {
			return w.send(&pb.WatchResponse{Header: header(batch.CurrentRev), WatchId: id, Events: watch.convert(batch.Events)})
		})
		if errors.Is(err, server.ErrCompacted) {
			w.remove(id)
			err = w.send(&pb.WatchResponse{
				Header: header(w.store.Revision()), WatchId: id,
				Canceled: true, CompactRevision: w.store.history.CompactRevision(),
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// notify tells watches the revision up to which they have all events: all of
// them on request, and otherwise those that asked for regular notices.
func (w *watchStream) notify(ctx context.Context, requested bool) error {
	if err := w.flush(ctx); err != nil {
		return err
	}
	for id, watch := range w.watches {
		// A watch that starts in the future has no progress to report yet.
		reached := watch.next - 1
		if (requested || watch.progress) && reached <= w.store.Revision() {
			if err := w.send(&pb.WatchResponse{Header: header(reached), WatchId: id}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *watch) convert(events []*server.Event) []*mvccpb.Event {
	converted := make([]*mvccpb.Event, len(events))
	for i, e := range events {
		converted[i] = &mvccpb.Event{Kv: etcdKV(e.KV)}
		if e.Delete {
			converted[i].Type = mvccpb.DELETE
		}
		if w.prevKV && e.PrevKV != nil {
			converted[i].PrevKv = etcdKV(e.PrevKV)
		}
	}
	return converted
}

func etcdKV(kv *server.KeyValue) *mvccpb.KeyValue {
	return &mvccpb.KeyValue{
		Key: []byte(kv.Key), Value: kv.Value, Lease: kv.Lease,
		CreateRevision: kv.CreateRevision, ModRevision: kv.ModRevision,
	}
}

func header(revision int64) *pb.ResponseHeader { return &pb.ResponseHeader{Revision: revision} }
