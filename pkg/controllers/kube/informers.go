package kube

import (
	"context"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/lite/lite/pkg/ondemand"
)

// borrowInformers makes a new factory use the informers that already run in
// another, so that no kind is cached twice. Kinds that it has keep their own.
func borrowInformers(to, from informers.SharedInformerFactory) {
	// This is the one call that lists them, and with a closed channel it does not wait.
	closed := make(chan struct{})
	close(closed)
	for kind := range from.WaitForCacheSync(closed) {
		example := reflect.New(kind.Elem()).Interface().(runtime.Object)
		to.InformerFor(example, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
			return borrow(from.InformerFor(example, nil))
		})
	}
}

// borrowed is a running informer that behaves as if it had yet to be started.
// Upstream's constructors add their handlers before they have set the fields
// that those use, and crash if an event comes at once.
type borrowed struct {
	cache.SharedIndexInformer
	started chan struct{}
}

func borrow(running cache.SharedIndexInformer) *borrowed {
	return &borrowed{running, make(chan struct{})}
}

func (b *borrowed) RunWithContext(context.Context) { close(b.started) }

// SetTransform leaves the cache as its owner set it up.
func (*borrowed) SetTransform(cache.TransformFunc) error { return nil }

func (b *borrowed) AddEventHandler(h cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return b.SharedIndexInformer.AddEventHandler(heldHandler{h, b.started})
}

func (b *borrowed) AddEventHandlerWithResyncPeriod(
	h cache.ResourceEventHandler, period time.Duration,
) (cache.ResourceEventHandlerRegistration, error) {
	return b.SharedIndexInformer.AddEventHandlerWithResyncPeriod(heldHandler{h, b.started}, period)
}

func (b *borrowed) AddEventHandlerWithOptions(
	h cache.ResourceEventHandler, options cache.HandlerOptions,
) (cache.ResourceEventHandlerRegistration, error) {
	return b.SharedIndexInformer.AddEventHandlerWithOptions(heldHandler{h, b.started}, options)
}

// heldHandler waits before it handles. Each handler has its own goroutine and
// an unbounded queue, so this holds no other up.
type heldHandler struct {
	next  cache.ResourceEventHandler
	until <-chan struct{}
}

func (h heldHandler) OnAdd(object any, initial bool) {
	<-h.until
	h.next.OnAdd(object, initial)
}

func (h heldHandler) OnUpdate(old, object any) {
	<-h.until
	h.next.OnUpdate(old, object)
}

func (h heldHandler) OnDelete(object any) {
	<-h.until
	h.next.OnDelete(object)
}

// anyInformers gives a typed informer where there is one, and otherwise one of metadata.
type anyInformers struct {
	typed    informers.SharedInformerFactory
	metadata *ondemand.MetadataFactory
}

func (a anyInformers) ForResource(resource schema.GroupVersionResource) (informers.GenericInformer, error) {
	if informer, err := a.typed.ForResource(resource); err == nil {
		return informer, nil
	}
	return a.metadata.ForResource(resource), nil
}

func (a anyInformers) Start(stop <-chan struct{}) {
	a.typed.Start(stop)
	a.metadata.Start(stop)
}
