package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// How long a part may take to stop before the next is stopped regardless.
// Nothing acknowledged depends on a clean stop, so it can be this short.
const (
	partGrace = 150 * time.Millisecond
	apiGrace  = 700 * time.Millisecond
)

// parts is the stack of what has been started. It unwinds in reverse, also
// after a failed start.
type parts struct {
	log    *slog.Logger
	failed chan error // the first part to fail by itself
	// bound ends every part at once.
	bound context.Context

	mu    sync.Mutex
	stops []func() error
}

func newParts(log *slog.Logger) parts {
	return parts{log: log, failed: make(chan error, 1), bound: context.Background()}
}

// A part's ctx ends when every part added after it has stopped.
type part struct {
	ctx     context.Context
	name    string
	failed  chan<- error
	running sync.WaitGroup
}

func (p *parts) add(name string, grace time.Duration) *part {
	ctx, cancel := context.WithCancel(p.bound)
	added := &part{ctx: ctx, name: name, failed: p.failed}
	p.onStop(func() error {
		began := time.Now()
		cancel()
		done := make(chan struct{})
		go func() {
			added.running.Wait()
			close(done)
		}()
		select {
		case <-done:
			p.log.Debug("stopped a part", "part", name, "took", time.Since(began))
		case <-time.After(grace):
			p.log.Debug("not waiting longer for a part", "part", name)
		}
		return nil
	})
	return added
}

// run calls a blocking function in the background. Its error stops the server.
func (p *part) run(run func(context.Context) error) {
	p.running.Go(func() {
		if err := run(p.ctx); err != nil && p.ctx.Err() == nil {
			select {
			case p.failed <- fmt.Errorf("%s: %w", p.name, err):
			default:
			}
		}
	})
}

// onStop adds something to release.
func (p *parts) onStop(release func() error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stops = append(p.stops, release)
}

// stop unwinds the stack, and adds its errors to cause.
func (p *parts) stop(cause error) error {
	p.mu.Lock()
	stops := p.stops
	p.mu.Unlock()
	for _, stop := range slices.Backward(stops) {
		if err := stop(); err != nil {
			cause = errors.Join(cause, err)
		}
	}
	return cause
}
