package manifests

import (
	"context"
	"sync"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/controllers/manifests/cluster"
)

// awaited watches for the things that objects wait for, while any does.
type awaited struct {
	client  *cluster.Client
	cancels map[cluster.Dependency]context.CancelFunc
	wake    chan struct{}

	mu      sync.Mutex
	changed map[cluster.Dependency]bool
}

func newAwaited(client *cluster.Client) *awaited {
	return &awaited{
		client:  client,
		cancels: map[cluster.Dependency]context.CancelFunc{},
		wake:    make(chan struct{}, 1),
		changed: map[cluster.Dependency]bool{},
	}
}

func (a *awaited) set(ctx context.Context, wanted map[cluster.Dependency]bool) {
	for dependency, cancel := range a.cancels {
		if !wanted[dependency] {
			cancel()
			delete(a.cancels, dependency)
		}
	}
	for dependency := range wanted {
		if a.cancels[dependency] == nil {
			watchCtx, cancel := context.WithCancel(ctx)
			a.cancels[dependency] = cancel
			a.client.Await(watchCtx, dependency, func() { a.signal(dependency) })
		}
	}
}

func (a *awaited) signal(dependency cluster.Dependency) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.changed[dependency] = true
	channel.Signal(a.wake)
}

// take returns what has changed since it was last called.
func (a *awaited) take() map[cluster.Dependency]bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	changed := a.changed
	a.changed = map[cluster.Dependency]bool{}
	return changed
}
