package ondemand

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/metadata/metadatalister"
	"k8s.io/client-go/tools/cache"
)

// linger is how long an informer outlasts its last monitor, to deliver the last deletions.
const linger = 10 * time.Second

// MetadataFactory has the informers of the kinds that client-go has no types for. They sleep while their
// kind is empty. Unlike upstream's, they also end when the kind has gone, and do not ask for it for ever.
type MetadataFactory struct {
	Kinds  *Kinds
	Client metadata.Interface
	Resync time.Duration

	mu        sync.Mutex
	informers map[schema.GroupVersionResource]*metadataInformer
}

type metadataInformer struct {
	*informer
	factory *MetadataFactory
	// The factory's lock guards these.
	stop     context.CancelFunc // nil until it is started
	monitors int
	asked    time.Time
}

// ForResource returns the one informer of a resource.
func (f *MetadataFactory) ForResource(resource schema.GroupVersionResource) informers.GenericInformer {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := f.informers[resource]
	if i == nil {
		byNamespace := cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}
		real := metadatainformer.NewFilteredMetadataInformer(f.Client, resource, "", f.Resync, byNamespace, nil).Informer()
		_ = real.SetTransform(keepOwnership) // only one that has started refuses
		i = &metadataInformer{informer: newInformer(f.Kinds, resource, real), factory: f}
		if f.informers == nil {
			f.informers = map[schema.GroupVersionResource]*metadataInformer{}
		}
		f.informers[resource] = i
	}
	i.asked = time.Now()
	return i
}

// keepOwnership drops what may be as large as the object, and what neither the garbage collector nor quota reads.
func keepOwnership(object any) (any, error) {
	if partial, ok := object.(*metav1.PartialObjectMetadata); ok {
		partial.ManagedFields, partial.Annotations = nil, nil
	}
	return object, nil
}

// Start starts the informers that are new.
func (f *MetadataFactory) Start(stop <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, i := range f.informers {
		if i.stop == nil {
			var ctx context.Context
			ctx, i.stop = context.WithCancel(wait.ContextForChannel(stop))
			go i.RunWithContext(ctx)
		}
	}
}

func (i *metadataInformer) Informer() cache.SharedIndexInformer { return i }

func (i *metadataInformer) Lister() cache.GenericLister {
	return metadatalister.NewRuntimeObjectShim(metadatalister.New(i.GetIndexer(), i.resource))
}

func (i *metadataInformer) GetController() cache.Controller {
	return monitor{controller{i.informer}, i}
}

// monitor is run by the garbage collector and by the quota controller for as long as discovery has the kind.
type monitor struct {
	controller
	owner *metadataInformer
}

func (m monitor) Run(stop <-chan struct{}) {
	i, f := m.owner, m.owner.factory
	f.mu.Lock()
	i.monitors++
	f.mu.Unlock()
	<-stop
	f.mu.Lock()
	defer f.mu.Unlock()
	i.monitors--
	time.AfterFunc(linger, i.dropIfUnused)
}

func (i *metadataInformer) dropIfUnused() {
	f := i.factory
	i.mu.Lock()
	forget := i.forget
	i.mu.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case i.monitors > 0 || f.informers[i.resource] != i:
	case forget == nil:
		// The controllers stopped before they had started it.
	case time.Since(i.asked) < linger:
		// A new monitor may be about to run.
		time.AfterFunc(linger, i.dropIfUnused)
	default:
		delete(f.informers, i.resource)
		forget()
		i.stop()
	}
}
