// Package resync runs a small controller that looks at everything each time.
package resync

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/status"
)

// quietFailures are not logged, as the first ones are mostly those of a cache that is behind.
const quietFailures = 5

// Loop calls Sync at its start and after every change, and never on a timer while all is well. One that fails is made again.
type Loop struct {
	Sync func(context.Context) error
	// Caches holds all that Sync reads. It is not called before they are filled, as an empty one looks like an empty cluster.
	Caches informers.SharedInformerFactory
	// On are the informers whose changes matter. Also, if set, is given a function to call for any other change.
	On   []cache.SharedIndexInformer
	Also func(changed func())
	Log  *slog.Logger
}

// Service is the loop as a feature that has no check of its own. While Sync keeps failing, status warns that lite cannot do the task.
func (l Loop) Service(task string) lifecycle.Service {
	var cause atomic.Pointer[string]
	return lifecycle.Service{
		Run: func(ctx context.Context) error { return l.run(ctx, &cause) },
		Health: func(_ context.Context, r *status.Report) []string {
			if cause := cause.Load(); cause != nil {
				r.Warnf("lite cannot %s, and keeps trying: %s", task, *cause)
			}
			return nil
		},
	}
}

// Run works until ctx ends.
func (l Loop) Run(ctx context.Context) error { return l.run(ctx, new(atomic.Pointer[string])) }

func (l Loop) run(ctx context.Context, cause *atomic.Pointer[string]) error {
	type key struct{} // there is one, for everything
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[key](100*time.Millisecond,
		time.Minute))
	context.AfterFunc(ctx, queue.ShutDown)
	changed := func(any) { queue.Add(key{}) }
	handlers := cache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, now any) { changed(now) }}
	for _, informer := range l.On {
		if _, err := informer.AddEventHandler(handlers); err != nil {
			return err
		}
	}
	if l.Also != nil {
		l.Also(func() { changed(nil) })
	}
	l.Caches.Start(ctx.Done())
	l.Caches.WaitForCacheSyncWithContext(ctx)
	for changed(nil); ; queue.Done(key{}) {
		if _, stopped := queue.Get(); stopped || ctx.Err() != nil {
			return nil
		}
		err := l.Sync(ctx)
		if err == nil {
			cause.Store(nil)
			queue.Forget(key{})
			continue
		}
		if queue.NumRequeues(key{}) >= quietFailures && ctx.Err() == nil {
			l.Log.Warn("will try again", "err", err)
			first, _, _ := strings.Cut(err.Error(), "\n")
			cause.Store(&first)
		}
		queue.AddRateLimited(key{})
	}
}
