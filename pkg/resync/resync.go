// Package resync runs a small controller that looks at everything each time.
package resync

import (
	"context"
	"errors"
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

// ErrWaiting is wrapped by a Sync that has done all it can, and only wants another try. Status does not warn of it.
var ErrWaiting = errors.New("waiting")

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

// Service is the loop as a feature. While Sync keeps failing, status warns that lite cannot do the task, unless the feature's own checks
// find a problem, which says more.
func (l Loop) Service(task string, own ...lifecycle.Check) lifecycle.Service {
	var cause atomic.Pointer[string]
	return lifecycle.Service{
		Run: func(ctx context.Context) error { return l.run(ctx, &cause) },
		Health: func(ctx context.Context, r *status.Report) (problems []string) {
			for _, check := range own {
				problems = append(problems, check(ctx, r)...)
			}
			if cause := cause.Load(); cause != nil && len(problems) == 0 {
				r.Warnf("lite cannot %s, and keeps trying: %s", task, *cause)
			}
			return problems
		},
	}
}

// Run works until ctx ends. It is for a Sync that cannot fail, or that tells status of each failure itself.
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
		var lasting *string
		if queue.NumRequeues(key{}) >= quietFailures && ctx.Err() == nil {
			l.Log.Warn("will try again", "err", err)
			if first, _, _ := strings.Cut(err.Error(), "\n"); !errors.Is(err, ErrWaiting) {
				lasting = &first
			}
		}
		cause.Store(lasting)
		queue.AddRateLimited(key{})
	}
}
