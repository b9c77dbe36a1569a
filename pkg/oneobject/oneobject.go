// Package oneobject follows a single object of a kind that is too large, or too secret, to cache whole.
package oneobject

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// Watch has the object as it was last seen.
type Watch[Object runtime.Object] struct {
	store    cache.Store
	informer cache.Controller
}

// Start calls changed after each change until ctx ends.
func Start[Object runtime.Object](
	ctx context.Context, client cache.Getter, resource string, name types.NamespacedName, example Object, changed func(),
) *Watch[Object] {
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, name.Namespace,
			fields.OneTermEqualSelector("metadata.name", name.Name)),
		ObjectType: example,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(any) { changed() }, UpdateFunc: func(_, _ any) { changed() }, DeleteFunc: func(any) { changed() },
		},
	})
	go informer.RunWithContext(ctx)
	return &Watch[Object]{store, informer}
}

// Await waits until it is known whether the object exists, but no longer than patience.
func (w *Watch[Object]) Await(ctx context.Context, patience time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cache.WaitFor(ctx, "", w.informer.HasSyncedChecker())
}

// Get returns nil while there is none. The object must not be changed.
func (w *Watch[Object]) Get() (object Object) {
	for _, only := range w.store.List() {
		object = only.(Object)
	}
	return object
}
