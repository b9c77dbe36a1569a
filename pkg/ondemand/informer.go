package ondemand

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/lite/lite/pkg/channel"
)

// informer runs the real one only once its kind is used. Until then that has no goroutine, watch or timer.
type informer struct {
	cache.SharedIndexInformer
	kinds    *Kinds
	resource schema.GroupVersionResource

	// empty is closed if the start found no objects. synced is closed then too, or else when the real informer has synced.
	empty, synced chan struct{}

	mu    sync.Mutex
	awake bool
	// waiting are the handlers that the real informer is given when it wakes. Each would cost it a buffer.
	waiting []*registration
	// The start sets these.
	ctx    context.Context
	forget func()
}

func newInformer(kinds *Kinds, resource schema.GroupVersionResource, real cache.SharedIndexInformer) *informer {
	return &informer{SharedIndexInformer: real, kinds: kinds, resource: resource, empty: make(chan struct{}), synced: make(chan struct{})}
}

// RunWithContext returns once the informer has synced. It goes on until ctx ends.
func (i *informer) RunWithContext(ctx context.Context) {
	i.mu.Lock()
	i.ctx = ctx
	i.mu.Unlock()
	wasEmpty, forget := i.kinds.whenUsed(i.resource, i.wake)
	i.mu.Lock()
	i.forget = forget
	i.mu.Unlock()
	if wasEmpty {
		close(i.empty)
	} else if channel.Await(ctx, i.wake()) != nil {
		return
	}
	close(i.synced)
}

// wake does nothing before the start, or a second time.
func (i *informer) wake() (synced <-chan struct{}) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.ctx != nil && !i.awake {
		for _, r := range i.waiting {
			// Only an informer that has stopped refuses.
			r.real, _ = i.SharedIndexInformer.AddEventHandlerWithOptions(r.handler, r.options)
			close(r.added)
		}
		i.awake, i.waiting = true, nil
		go i.SharedIndexInformer.RunWithContext(i.ctx)
	}
	return i.SharedIndexInformer.HasSyncedChecker().Done()
}

func (i *informer) Run(stop <-chan struct{}) { i.RunWithContext(wait.ContextForChannel(stop)) }

func (i *informer) HasSynced() bool {
	return channel.IsClosed(i.empty) || i.SharedIndexInformer.HasSynced()
}

func (i *informer) HasSyncedChecker() cache.DoneChecker { return done{i.resource.String(), i.synced} }

// LastSyncResourceVersion wakes the informer, as whoever asks is waiting for it to advance.
func (i *informer) LastSyncResourceVersion() string {
	i.wake()
	return i.SharedIndexInformer.LastSyncResourceVersion()
}

func (i *informer) GetController() cache.Controller { return controller{i} }

// controller is how the garbage collector and the quota controller see an informer that someone else runs.
type controller struct{ *informer }

func (controller) Run(<-chan struct{})            {}
func (controller) RunWithContext(context.Context) {}

func (i *informer) AddEventHandler(h cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(h, cache.HandlerOptions{})
}

func (i *informer) AddEventHandlerWithResyncPeriod(
	h cache.ResourceEventHandler, period time.Duration,
) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(h, cache.HandlerOptions{ResyncPeriod: &period})
}

func (i *informer) AddEventHandlerWithOptions(
	h cache.ResourceEventHandler, options cache.HandlerOptions,
) (cache.ResourceEventHandlerRegistration, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.awake {
		return i.SharedIndexInformer.AddEventHandlerWithOptions(h, options)
	}
	r := &registration{informer: i, handler: h, options: options, added: make(chan struct{})}
	i.waiting = append(i.waiting, r)
	return r, nil
}

func (i *informer) RemoveEventHandler(handle cache.ResourceEventHandlerRegistration) error {
	i.mu.Lock()
	if own, ok := handle.(*registration); ok {
		i.waiting = slices.DeleteFunc(i.waiting, func(r *registration) bool { return r == own })
		handle = own.real
	}
	i.mu.Unlock()
	if handle == nil {
		return nil
	}
	return i.SharedIndexInformer.RemoveEventHandler(handle)
}

// registration is that of a handler which was added before the informer woke. If the kind was empty, it has seen all there was.
type registration struct {
	informer *informer
	handler  cache.ResourceEventHandler
	options  cache.HandlerOptions
	// added is closed once real is set.
	added chan struct{}
	real  cache.ResourceEventHandlerRegistration
}

func (r *registration) HasSynced() bool {
	return channel.IsClosed(r.informer.empty) || channel.IsClosed(r.added) && r.real.HasSynced()
}

func (r *registration) HasSyncedChecker() cache.DoneChecker {
	synced := make(chan struct{})
	go func() {
		defer close(synced)
		select {
		case <-r.informer.empty:
		case <-r.added:
			<-r.real.HasSyncedChecker().Done()
		}
	}()
	return done{r.informer.resource.String(), synced}
}

type done struct {
	name    string
	channel <-chan struct{}
}

func (d done) Name() string          { return d.name }
func (d done) Done() <-chan struct{} { return d.channel }
