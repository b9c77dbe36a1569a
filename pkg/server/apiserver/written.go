package apiserver

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
)

// cachePatience ends the wait for an object that someone has deleted meanwhile.
const cachePatience = 10 * time.Second

// written collects objects that informers have yet to hear of.
type written struct {
	mu      sync.Mutex
	pending []func() (arrived bool)
}

func (w *written) add(object runtime.Object, informer cache.SharedInformer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending = append(w.pending, func() bool {
		known, found, _ := informer.GetStore().Get(object) // it has a key, as it came from the API
		if !found {
			return false
		}
		order, err := resourceversion.CompareResourceVersion(known.(metav1.Object).GetResourceVersion(),
			object.(metav1.Object).GetResourceVersion())
		return err != nil || order >= 0
	})
}

// await is called after the last add.
func (w *written) await(ctx context.Context) error {
	if err := wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, cachePatience, true, func(context.Context) (bool, error) {
		w.pending = slices.DeleteFunc(w.pending, func(arrived func() bool) bool { return arrived() })
		return len(w.pending) == 0, nil
	}); err != nil {
		return fmt.Errorf("waiting for %d objects to reach the cache: %w", len(w.pending), err)
	}
	return nil
}
