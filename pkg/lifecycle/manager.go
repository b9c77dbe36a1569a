// Package lifecycle starts things in order, stops them in reverse, and asks them how they are.
//
// A Manager belongs to one lifetime: that of the process, or one term of a leader. The start goes through named parts,
// which `lite status` and /readyz show. Whatever runs in the background is in a Group. Whatever can be left out is a Feature.
package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"
)

// DefaultGrace is how long a group may take to stop before the next is stopped regardless.
// Nothing acknowledged depends on a clean stop, so it can be this short.
const DefaultGrace = 150 * time.Millisecond

// Manager holds what has been started. It unwinds in reverse, also after a failed start.
type Manager struct {
	Log *slog.Logger
	// Routes serves the paths under /lite/.
	Routes *http.ServeMux
	Parts

	ctx    context.Context
	grace  time.Duration
	failed chan error

	mu        sync.Mutex
	stops     []func() error
	onFailure []func(error)
}

// NewManager returns one whose groups all end at once when ctx does, and otherwise have the grace to stop in.
func NewManager(ctx context.Context, log *slog.Logger, grace time.Duration) *Manager {
	return &Manager{Log: log, Routes: http.NewServeMux(), ctx: ctx, grace: grace, failed: make(chan error, 1)}
}

// Group is a set of goroutines that stop together.
type Group struct {
	// Context ends when every group added after this one has stopped.
	Context context.Context
	// Grace may be changed before the first call of Go.
	Grace time.Duration

	name    string
	failed  chan<- error
	running sync.WaitGroup
}

// Group adds an empty one.
func (m *Manager) Group(name string) *Group {
	ctx, cancel := context.WithCancel(m.ctx)
	g := &Group{Context: ctx, Grace: m.grace, name: name, failed: m.failed}
	m.Defer(func() error {
		began := time.Now()
		cancel()
		done := make(chan struct{})
		go func() {
			g.running.Wait()
			close(done)
		}()
		select {
		case <-done:
			m.Log.Debug("stopped", "what", name, "took", time.Since(began))
		case <-time.After(g.Grace):
			m.Log.Debug("not waiting longer for a stop", "what", name)
		}
		return nil
	})
	return g
}

// Go calls a blocking function in the background. Its error goes to the Manager's Failed.
func (g *Group) Go(run func(context.Context) error) {
	g.running.Go(func() {
		if err := run(g.Context); err != nil && g.Context.Err() == nil {
			select {
			case g.failed <- fmt.Errorf("%s: %w", g.name, err):
			default:
			}
		}
	})
}

// Go adds a group of one.
func (m *Manager) Go(name string, run func(context.Context) error) { m.Group(name).Go(run) }

// Failed gives the error of the first group to fail by itself.
func (m *Manager) Failed() <-chan error { return m.failed }

// Defer adds something to release when everything added after it has stopped.
func (m *Manager) Defer(release func() error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stops = append(m.stops, release)
}

// OnFailure adds a function that is given the cause of a stop, before anything stops.
func (m *Manager) OnFailure(record func(cause error)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.onFailure = append(m.onFailure, record)
}

// Stop unwinds, and adds its errors to cause, which is nil if nothing failed.
func (m *Manager) Stop(cause error) error {
	m.mu.Lock()
	stops, onFailure := m.stops, m.onFailure
	m.mu.Unlock()
	if cause != nil {
		for _, record := range onFailure {
			record(cause)
		}
	}
	for _, stop := range slices.Backward(stops) {
		if err := stop(); err != nil {
			cause = errors.Join(cause, err)
		}
	}
	return cause
}
