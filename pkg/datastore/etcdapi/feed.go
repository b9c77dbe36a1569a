package etcdapi

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/k3s-io/kine/pkg/server"

	"github.com/lite/lite/pkg/channel"
)

// QueueBytes bounds the memory that a slow watch holds.
const QueueBytes = 2 << 20

// feed hands each commit's events to the watches that they concern. It never
// waits for a watch and never makes one miss an event: a watch that falls too
// far behind loses its queue and reads the same events from the database.
type feed struct {
	revision atomic.Int64 // changes only under mu

	mu            sync.Mutex
	subscriptions map[*subscription]struct{}
	// changed holds the revision of the last change under each kindPrefix. Any other was last changed at began, or earlier.
	changed map[string]int64
	began   int64
}

type subscription struct {
	keys KeyRange
	wake chan<- struct{}
	// next is the first revision not yet delivered. It belongs to the consumer.
	next int64

	// queue holds every event for keys after revision since. feed.mu guards these.
	since int64
	queue []*server.Event
	bytes int
}

func newFeed(revision int64) *feed {
	f := &feed{subscriptions: map[*subscription]struct{}{}, changed: map[string]int64{}, began: revision}
	f.revision.Store(revision)
	return f
}

// subscribe starts at the given revision, or after the current one for zero.
func (f *feed) subscribe(keys KeyRange, start int64, wake chan<- struct{}) *subscription {
	f.mu.Lock()
	defer f.mu.Unlock()
	sub := &subscription{keys: keys, wake: wake, next: start, since: f.revision.Load()}
	if start == 0 {
		sub.next = sub.since + 1
	}
	f.subscriptions[sub] = struct{}{}
	return sub
}

// kindPrefix is a key's first two segments, as in /registry/pods/. It is empty if there are fewer.
func kindPrefix(key string) string {
	end := 0
	for range 3 {
		next := strings.IndexByte(key[end:], '/')
		if next < 0 {
			return ""
		}
		end += next + 1
	}
	return key[:end]
}

// skipQuiet moves a new subscription past the time in which its kind has not changed. It then needs no history for that.
func (f *feed) skipQuiet(sub *subscription) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if prefix := kindPrefix(sub.keys.Start); prefix != "" && sub.next > cmp.Or(f.changed[prefix], f.began) {
		sub.next = max(sub.next, sub.since+1)
	}
}

func (f *feed) unsubscribe(sub *subscription) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.subscriptions, sub)
}

func (f *feed) publish(revision int64, events []*server.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.revision.Store(revision)
	for _, event := range events {
		f.changed[kindPrefix(event.KV.Key)] = event.KV.ModRevision
	}
	for sub := range f.subscriptions {
		before := len(sub.queue)
		for _, event := range events {
			if sub.keys.contains(event.KV.Key) {
				sub.queue = append(sub.queue, event)
				sub.bytes += EventSize(event)
			}
		}
		if len(sub.queue) > before {
			channel.Signal(sub.wake)
		}
		if sub.bytes > QueueBytes {
			sub.since, sub.queue, sub.bytes = revision, nil, 0
		}
	}
}

// take empties the queue, which holds the events after since, up to current.
func (f *feed) take(sub *subscription) (since int64, queue []*server.Event, current int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	since, queue, current = sub.since, sub.queue, f.revision.Load()
	sub.since, sub.queue, sub.bytes = current, nil, 0
	return since, queue, current
}

// deliver emits, in order, every event that sub is owed up to a revision that
// is no older than the call.
func (f *Server) deliver(ctx context.Context, sub *subscription, emit func(server.EventBatch) error) error {
	since, queue, current := f.feed.take(sub)
	for sub.next <= since {
		events, reached, err := f.history.Changes(ctx, sub.keys.Start, sub.keys.End, sub.next, since)
		if err == nil && len(events) > 0 {
			err = emit(server.EventBatch{Events: events, CurrentRev: reached})
		}
		if err != nil {
			return err
		}
		sub.next = reached + 1
	}
	batch := server.EventBatch{Events: queue, CurrentRev: current}.After(sub.next - 1)
	sub.next = max(sub.next, current+1)
	if len(batch.Events) == 0 {
		return nil
	}
	return emit(batch)
}

// EventSize is about the memory that an event holds.
func EventSize(e *server.Event) int {
	const overhead = 256
	size := overhead + len(e.KV.Key) + len(e.KV.Value)
	if e.PrevKV != nil {
		size += len(e.PrevKV.Value)
	}
	return size
}

// WatchAll is the Watch of kine's Backend. The etcd service does not use it, as it subscribes
// each watch to its own keys only.
func (f *Server) WatchAll(ctx context.Context, revision int64) server.WatchResult {
	wake := make(chan struct{}, 1)
	sub := f.feed.subscribe(AllKeys, revision, wake)
	batches, errs := make(chan server.EventBatch), make(chan error, 1)
	result := server.WatchResult{CurrentRevision: f.Revision(), Eventc: batches, Errorc: errs}
	if compacted := f.history.CompactRevision(); sub.next <= compacted {
		result.CompactRevision = compacted
	}
	go func() {
		defer close(batches)
		defer f.feed.unsubscribe(sub)
		ctx, cancel := f.Bound(ctx)
		defer cancel()
		for {
			err := f.deliver(ctx, sub, func(batch server.EventBatch) error { return channel.Send(ctx, batches, batch) })
			if err == nil {
				_, err = channel.Receive(ctx, wake)
			}
			if err != nil {
				errs <- err
				return
			}
		}
	}()
	return result
}
