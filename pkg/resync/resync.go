// Package resync runs a small controller that looks at everything each time.
package resync

import (
	"context"
	"log/slog"
	"time"

	"k8s.io/client-go/tools/cache"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = time.Minute
)

// Loop is woken by Poke, and never by a timer while all is well.
type Loop chan struct{}

// New returns a loop whose first pass is due.
func New() Loop {
	l := make(Loop, 1)
	l.Poke()
	return l
}

// Poke asks for a pass, and does not block.
func (l Loop) Poke() {
	select {
	case l <- struct{}{}:
	default:
	}
}

// Run makes a pass after every change in the informers until ctx ends. One that fails is made again.
func (l Loop) Run(ctx context.Context, log *slog.Logger, pass func(context.Context) error, informers ...cache.SharedIndexInformer) error {
	poke := func(any) { l.Poke() }
	for _, informer := range informers {
		if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: poke, DeleteFunc: poke, UpdateFunc: func(_, _ any) { l.Poke() }}); err != nil {
			return err
		}
	}
	var again <-chan time.Time
	for pause := firstPause; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-l:
		case <-again:
		}
		err := pass(ctx)
		if err == nil {
			again, pause = nil, firstPause
			continue
		}
		// The first failures are mostly those of a cache that is behind.
		if pause > 3*time.Second && ctx.Err() == nil {
			log.Warn("will try again", "err", err)
		}
		again, pause = time.After(pause), min(2*pause, longestPause)
	}
}
