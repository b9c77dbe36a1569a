package lifecycle

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/status"
)

// retryEvery is the pause after a constructor has failed at a feature's first use.
const retryEvery = 10 * time.Second

// deferred stands in for a feature until its first use.
func (f Feature[Env]) deferred(env Env, routes *http.ServeMux) Service {
	used := f.FirstUse(env)
	var health atomic.Pointer[Check]
	// attempt reports whether the feature was built. If not, it ends whatever the constructor has begun.
	attempt := func(lifetime context.Context) (bool, error) {
		ctx, cancel := context.WithCancel(lifetime)
		defer cancel()
		service, err := f.New(ctx, env)
		if err != nil {
			health.Store(new(Check(func(context.Context, *status.Report) []string { return []string{f.Name + ": " + err.Error()} })))
			return false, nil
		}
		health.Store(&service.Health)
		if service.Routes != nil {
			service.Routes(routes)
		}
		if service.Run != nil {
			if err := service.Run(ctx); err != nil {
				return true, err
			}
		}
		<-ctx.Done()
		return true, nil
	}
	return Service{
		Run: func(ctx context.Context) error {
			if err := channel.Await(ctx, used); err != nil {
				return err
			}
			return wait.PollUntilContextCancel(ctx, retryEvery, true, attempt)
		},
		Health: func(ctx context.Context, r *status.Report) []string {
			if check := health.Load(); check != nil && *check != nil {
				return (*check)(ctx, r)
			}
			return nil
		},
	}
}

// FirstObject returns a channel that is closed once an informer has an object that matches: at once, if it has one now.
func FirstObject[Object any](informer cache.SharedIndexInformer, matches func(Object) bool) <-chan struct{} {
	return FirstObjectOf([]cache.SharedIndexInformer{informer}, matches)
}

// FirstObjectOf is FirstObject for any of several informers.
func FirstObjectOf[Object any](informers []cache.SharedIndexInformer, matches func(Object) bool) <-chan struct{} {
	found, signal := context.WithCancel(context.Background())
	look := func(object any) {
		if matches(object.(Object)) {
			signal()
		}
	}
	for _, informer := range informers {
		for _, object := range informer.GetStore().List() {
			look(object)
		}
		// Only an informer that has stopped refuses a handler, and only another informer's cannot be removed.
		handlers := cache.ResourceEventHandlerFuncs{AddFunc: look, UpdateFunc: func(_, object any) { look(object) }}
		if handler, err := informer.AddEventHandler(handlers); err == nil {
			context.AfterFunc(found, func() { _ = informer.RemoveEventHandler(handler) })
		}
	}
	return found.Done()
}
