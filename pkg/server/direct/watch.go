package direct

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"time"

	kine "github.com/k3s-io/kine/pkg/server"
	clientv3 "go.etcd.io/etcd/client/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/storage"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/apiserver/pkg/util/flowcontrol"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/datastore/etcdapi"
)

// A watch that allows bookmarks gets them as from the watch cache: every minute, and just before it times out.
const (
	bookmarkEvery = time.Minute
	lastBookmark  = 2 * time.Second
)

// A watch queues as many events as the watch cache does at the least, but none behind a large object.
const (
	queued      = 10
	largeObject = 64 << 10
)

// stalled is how long a client has not read before its watch may be ended.
const stalled = 5 * time.Second

// watcher is one goroutine that reads from the store as fast as its client takes the events. A slow client costs little memory.
// Upstream's watch of a store queues 200 decoded objects, and etcd's client any number behind those.
type watcher struct {
	storage   *Storage
	predicate storage.SelectionPredicate
	result    chan watch.Event
	stop      context.CancelFunc
}

func (w *watcher) ResultChan() <-chan watch.Event { return w.result }
func (w *watcher) Stop()                          { w.stop() }

// Watch is part of storage.Interface.
func (s *Storage) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	// Only a watch cache asks for this.
	if options.ProgressNotify {
		return s.Interface.Watch(ctx, key, options)
	}
	key, err := storage.PrepareKey(s.config.ResourcePrefix, key, options.Recursive)
	if err != nil {
		return nil, err
	}
	key = s.config.Prefix + key
	keys := etcdapi.Range(key, "")
	if options.Recursive {
		keys.End = clientv3.GetPrefixRangeEnd(key)
	}
	version, err := s.Versioner().ParseResourceVersion(options.ResourceVersion)
	if err != nil {
		return nil, err
	}
	wantsList := options.SendInitialEvents
	if !utilfeature.DefaultFeatureGate.Enabled(features.WatchList) {
		wantsList = nil
	}
	from := start{asked: int64(version), current: s.config.Store.Revision(), list: version == 0}
	if wantsList != nil {
		from.list, from.markEnd = *wantsList, *wantsList && options.Predicate.AllowWatchBookmarks
	}

	flowcontrol.WatchInitialized(ctx)
	ctx, stop := context.WithCancel(ctx)
	unbind := context.AfterFunc(s.lifetime, stop)
	w := &watcher{storage: s, predicate: options.Predicate, result: make(chan watch.Event, queued), stop: stop}
	go func() {
		defer unbind()
		defer stop()
		defer close(w.result)
		if err := w.run(ctx, keys, from); ctx.Err() == nil {
			_ = channel.Send(ctx, w.result, errorEvent(err))
		}
	}()
	return w, nil
}

// start is where a watch begins.
type start struct {
	// asked is the client's revision, or zero. current was the store's when it asked.
	asked, current int64
	// list means that the objects of current come first, and markEnd that a bookmark follows them.
	list, markEnd bool
}

func (w *watcher) run(ctx context.Context, keys etcdapi.KeyRange, from start) error {
	store, after := w.storage.config.Store, cmp.Or(from.asked, from.current)
	if from.list {
		if from.asked > from.current {
			return storage.NewTooLargeResourceVersionError(uint64(from.asked), uint64(from.current), 1)
		}
		after = from.current
		_, err := store.Scan(ctx, keys, after, 0, false, func(kv *kine.KeyValue) error {
			return w.send(ctx, &kine.Event{Create: true, KV: kv})
		})
		if err == nil && from.markEnd {
			err = w.bookmark(ctx, after, true)
		}
		if err != nil {
			return err
		}
	}

	changes := store.Follow(keys, after)
	defer changes.Close()
	var bookmarkDue <-chan time.Time
	if w.predicate.AllowWatchBookmarks {
		bookmarkDue = nextBookmark(ctx)
	}
	for {
		isDue := false
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changes.Changed:
		case <-bookmarkDue:
			isDue, bookmarkDue = true, nextBookmark(ctx)
		}
		reached, err := changes.Read(ctx, func(event *kine.Event) error {
			err := w.send(ctx, event)
			// It may be in a version or under a key that has been retired since, and would fail again at every try.
			if err != nil && event.KV.ModRevision <= w.storage.began {
				return kine.ErrCompacted
			}
			return err
		})
		// A watch that starts in the future has got nowhere yet.
		if err == nil && isDue && reached <= store.Revision() {
			err = w.bookmark(ctx, reached, false)
		}
		if err != nil {
			return err
		}
	}
}

// nextBookmark is nil once the last has been sent.
func nextBookmark(ctx context.Context) <-chan time.Time {
	pause := bookmarkEvery
	if deadline, ok := ctx.Deadline(); ok {
		pause = min(pause, time.Until(deadline)-lastBookmark)
	}
	if pause <= 0 {
		return nil
	}
	return time.After(pause)
}

func (w *watcher) bookmark(ctx context.Context, revision int64, endsList bool) error {
	object := w.storage.config.NewObject()
	err := w.storage.Versioner().UpdateObject(object, uint64(revision))
	if err == nil && endsList {
		err = storage.AnnotateInitialEventsEndBookmark(object)
	}
	if err != nil {
		return err
	}
	return channel.Send(ctx, w.result, watch.Event{Type: watch.Bookmark, Object: object})
}

// send passes a change on as the watch sees it. An object that begins or ceases to match is added or deleted.
func (w *watcher) send(ctx context.Context, change *kine.Event) error {
	var now, before runtime.Object
	var err error
	if !change.Delete {
		now, err = w.matching(ctx, change.KV)
		if err != nil {
			return err
		}
	}
	if !change.Create && (change.Delete || !w.predicate.Empty()) {
		if change.PrevKV == nil {
			return kine.ErrCompacted
		}
		before, err = w.matching(ctx, change.PrevKV)
		if err != nil && change.Delete {
			return unreadableDeletion(err)
		} else if err != nil {
			return err
		}
	}

	event := watch.Event{Type: watch.Modified, Object: now}
	switch {
	case now == nil && before == nil:
		return nil
	case now == nil:
		event = watch.Event{Type: watch.Deleted, Object: before}
	case change.Create || before == nil && !w.predicate.Empty():
		event.Type = watch.Added
	}
	if !w.predicate.Empty() {
		event.Object = event.Object.DeepCopyObject() // it is shared
	}
	if err := w.storage.Versioner().UpdateObject(event.Object, uint64(change.KV.ModRevision)); err != nil {
		return err
	}
	return w.deliver(ctx, event, etcdapi.EventSize(change) >= largeObject)
}

// deliver waits for the client. If that has stopped reading while the server is full, it ends the watch, and the client resumes later.
func (w *watcher) deliver(ctx context.Context, event watch.Event, isLarge bool) error {
	result, began := w.result, time.Now()
	if !isLarge && len(result) < cap(result) {
		result <- event // no other goroutine sends
		return nil
	}
	// No event tells of a channel that has been emptied, so that is polled.
	pause := wait.Backoff{Duration: 100 * time.Microsecond, Factor: 2, Steps: math.MaxInt, Cap: 250 * time.Millisecond}
	for result != nil || isLarge && len(w.result) > 0 {
		select {
		case result <- event:
			result = nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause.Step()):
			if time.Since(began) > stalled && w.storage.refusal() != nil {
				w.stop()
			}
		}
	}
	return nil
}

// matching returns nil for an object that the selectors leave out.
func (w *watcher) matching(ctx context.Context, kv *kine.KeyValue) (runtime.Object, error) {
	if w.predicate.Empty() {
		return w.storage.decode(ctx, kv)
	}
	object, err := w.storage.decodeShared(ctx, kv)
	if err != nil {
		return nil, err
	}
	if matches, err := w.predicate.Matches(object); err != nil || !matches {
		return nil, nil
	}
	return object, nil
}

func unreadableDeletion(cause error) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Reason: metav1.StatusReasonStoreReadError,
		Message: "saw a DELETED event, but object data is corrupt: " + cause.Error(),
	}}
}

func errorEvent(err error) watch.Event {
	if errors.Is(err, kine.ErrCompacted) {
		err = apierrors.NewResourceExpired("too old resource version: list again")
	}
	known, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		known = apierrors.NewInternalError(err)
	}
	return watch.Event{Type: watch.Error, Object: new(known.Status())}
}
