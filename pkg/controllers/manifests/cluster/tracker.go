package cluster

import (
	"context"
	"maps"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/manifest/parse"
)

// Tracker knows which objects in the cluster are lite's. It watches only kinds
// that lite has applied, only objects with lite's label, and only metadata.
//
// It belongs to one goroutine, and changes only when that goroutine calls it.
type Tracker struct {
	// Live is lite's objects. Callers only read it.
	Live map[parse.Key]plan.Live
	// Wake signals that Absorb has work.
	Wake chan struct{}

	client   *Client
	versions map[parse.Key]string
	kinds    map[parse.Kind]*trackedKind
	served   map[schema.GroupVersion]*servedVersion

	// mu guards what the watches write.
	mu      sync.Mutex
	pending map[parse.Key]Seen
	broken  []*trackedKind
}

// NewTracker returns a tracker that starts from the kinds in lite's ledger.
func NewTracker(client *Client, resources []Resource) *Tracker {
	t := &Tracker{
		Live:     map[parse.Key]plan.Live{},
		Wake:     make(chan struct{}, 1),
		client:   client,
		versions: map[parse.Key]string{},
		kinds:    map[parse.Kind]*trackedKind{},
		served:   map[schema.GroupVersion]*servedVersion{},
		pending:  map[parse.Key]Seen{},
	}
	for _, r := range resources {
		t.kinds[r.kind()] = &trackedKind{Resource: r}
	}
	return t
}

// Record takes in an observation unless a newer one is known, and reports
// whether Live changed.
func (t *Tracker) Record(seen Seen) bool {
	if order, err := resourceversion.CompareResourceVersion(seen.Version, t.versions[seen.Key]); err == nil && order < 0 {
		return false
	}
	before, existed := t.Live[seen.Key]
	if !seen.Owned {
		t.Forget(seen.Key)
		return existed
	}
	t.Live[seen.Key], t.versions[seen.Key] = seen.Live, seen.Version
	return before != seen.Live
}

// Deleted takes in that lite has deleted an object. One with finalizers is still there.
func (t *Tracker) Deleted(key parse.Key) {
	if live := t.Live[key]; live.Finalizers != "" {
		live.Deleting = true
		t.Live[key] = live
	} else {
		t.Forget(key)
	}
}

// Forget drops an object that lite has deleted or released.
func (t *Tracker) Forget(key parse.Key) {
	delete(t.Live, key)
	delete(t.versions, key)
}

// Absorb takes in what the watches have seen, and returns what changed Live.
// Objects that are busy wait for a later call: the outcome of a request must be
// recorded before the events that may have followed it. stale reports that a
// kind needs Sync.
func (t *Tracker) Absorb(busy func(parse.Key) bool) (changes []Seen, stale bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, seen := range t.pending {
		if busy(key) {
			continue
		}
		delete(t.pending, key)
		if t.Record(seen) {
			changes = append(changes, seen)
		}
	}
	for _, kind := range t.broken {
		kind.stop()
	}
	stale, t.broken = len(t.broken) > 0, nil
	return changes, stale
}

// load lists a kind and starts to watch it.
func (t *Tracker) load(ctx context.Context, kind *trackedKind) error {
	all, version, err := t.client.list(ctx, kind.Resource)
	if err != nil {
		return err
	}
	t.drop(kind.kind())
	for _, seen := range all {
		t.Record(seen)
	}
	watchCtx, cancel := context.WithCancel(ctx)
	kind.cancel = cancel
	resource := kind.Resource
	go func() {
		options := metav1.ListOptions{LabelSelector: managedSelector, ResourceVersion: version}
		// Whatever ends the watch, listing again is the cure, and reports the cause.
		_ = t.client.watch(watchCtx, resource, options, func(event watch.EventType, object metav1.Object) {
			seen := Observe(resource.kind(), object)
			seen.Owned = seen.Owned && event != watch.Deleted
			t.post(watchCtx, func() { t.pending[seen.Key] = seen })
		})
		if channel.Sleep(watchCtx, firstDelay) {
			t.post(watchCtx, func() { t.broken = append(t.broken, kind) })
		}
	}()
	return nil
}

func (t *Tracker) post(ctx context.Context, change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	change()
	channel.Signal(t.Wake)
}

// drop forgets all objects of a kind that is not being watched.
func (t *Tracker) drop(kind parse.Kind) {
	for key := range t.Live {
		if key.Kind == kind {
			t.Forget(key)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.pending, func(key parse.Key, _ Seen) bool { return key.Kind == kind })
}
