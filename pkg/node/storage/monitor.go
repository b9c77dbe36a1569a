package storage

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lite/lite/pkg/channel"
)

// The disks are looked at as often as a writer of fastestWrite bytes a second calls for.
const (
	fastestWrite        = 200 * mib
	shortestGap, maxGap = 200 * time.Millisecond, 10 * time.Second
)

// monitor watches the disks.
type monitor struct {
	// running is guarded by the Provisioner's lock, and only the watch uses aged.
	running bool
	aged    time.Time

	mu    sync.Mutex
	state monitorState
}

type monitorState struct {
	// stopped is by volume, and measured by storage directory while its disk is low.
	stopped  map[string]stop
	measured map[string]measurement
	// failure is why the trash could not be emptied, and erased what last went early.
	failure  error
	erased   string
	erasedAt time.Time
}

func (g *monitor) update(change func(*monitorState)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.state.stopped == nil {
		g.state.stopped, g.state.measured = map[string]stop{}, map[string]measurement{}
	}
	change(&g.state)
}

func (g *monitor) read() monitorState {
	g.mu.Lock()
	defer g.mu.Unlock()
	state := g.state
	state.stopped, state.measured = maps.Clone(state.stopped), maps.Clone(state.measured)
	return state
}

// watchDisks makes sure that the watch runs. It ends by itself when there are no volumes and no trash.
func (p *Provisioner) watchDisks(ctx context.Context) {
	if p.monitor.running {
		return
	}
	p.monitor.running, p.monitor.aged = true, time.Now()
	go func() {
		for first := true; ; first = false {
			gap, needed := p.checkDisks(ctx, first)
			if !needed || !channel.Sleep(ctx, gap) {
				return
			}
		}
	}()
}

func (p *Provisioner) checkDisks(ctx context.Context, first bool) (gap time.Duration, needed bool) {
	gap, failure := maxGap, p.expire()
	if first || p.monitor.read().failure != nil {
		failure = cmp.Or(failure, eraseMarked(p.roots()))
	}
	volumes := p.own()
	for _, root := range p.roots() {
		disk, err := spaceOf(root, p.KubeletDir)
		for erased := true; err == nil && disk.below(lowThreshold) && erased; disk, err = spaceOf(root, p.KubeletDir) {
			var refused error
			erased, refused = p.evict(root, disk)
			failure = cmp.Or(failure, refused)
		}
		if err != nil {
			continue
		}
		p.relievePressure(ctx, root, disk, slices.DeleteFunc(slices.Clone(volumes), func(v *corev1.PersistentVolume) bool {
			return directoryOf(v).root() != root
		}))
		gap = min(gap, max(time.Duration((disk.free-disk.threshold(shortThreshold))/(fastestWrite/1000))*time.Millisecond, shortestGap))
	}
	p.monitor.update(func(s *monitorState) {
		s.failure = failure
		maps.DeleteFunc(s.stopped, func(name string, _ stop) bool {
			return !slices.ContainsFunc(volumes, func(v *corev1.PersistentVolume) bool { return v.Name == name })
		})
	})

	defer p.lock()()
	p.monitor.running = len(p.own()) > 0 || len(p.trash) > 0
	return gap, p.monitor.running
}

func (s monitorState) report() (problems, warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(s.stopped)) {
		problems = append(problems, s.stopped[name].why)
	}
	for _, root := range slices.Sorted(maps.Keys(s.measured)) {
		m := s.measured[root]
		line := fmt.Sprintf("the disk of the volumes in %s has only %s free, and the claim %s holds the most (%s): make room, "+
			"or see `lite volumes list`",
			root, size(m.disk.free), directoryOf(m.largest).claimName(), size(m.used[m.largest.Name]))
		if m.disk.below(criticalThreshold) {
			problems = append(problems, line)
		} else {
			warnings = append(warnings, line)
		}
	}
	if s.failure != nil {
		warnings = append(warnings, fmt.Sprintf("the volumes' trash could not be emptied: %v", s.failure))
	}
	if s.erased != "" && time.Since(s.erasedAt) < 24*time.Hour {
		warnings = append(warnings, s.erased)
	}
	return problems, warnings
}
