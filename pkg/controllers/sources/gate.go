package sources

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/status"
)

const (
	lookEvery = 2 * time.Second
	// steadyFor is how long all must stay healthy, as a pod with no probe is ready until it crashes.
	steadyFor = 30 * time.Second
	// settleFor is how long workloads get after a start or a return, before those that are not ready count as sick.
	settleFor = 90 * time.Second
	// unstickFor is how long StatefulSets are helped after going back. The health timeout may be too short for that.
	unstickFor = 30 * time.Minute
	// maxStarts ends the trial of a bundle that keeps taking the device down before its time is up.
	maxStarts = 5
	// down ends a second name for what is sick, if it served nothing.
	down = " (down)"
)

// gate times a trial by the monotonic clock, anew after each start.
type gate struct {
	began, healthySince time.Time
	restarts            int32
	waitsFor            string
}

type verdict int

const (
	undecided verdict = iota
	passed
	failed
)

// judge takes one look at how things are. A bundle that is healthy when its time is up may still prove steady.
func (g *gate) judge(h Health, sick []string, now time.Time, timeout time.Duration) verdict {
	var (
		faults    []string
		restarts  int32
		restarted string
	)
	for _, name := range slices.Sorted(maps.Keys(h)) {
		// One that served in spite of its fault must at least go on serving.
		if slices.Contains(sick, name) && (!h[name].Down || slices.Contains(sick, name+down)) {
			continue
		}
		if restarts += h[name].Restarts; h[name].Restarts > 0 {
			restarted = name
		}
		if h[name].Fault != "" {
			faults = append(faults, name+": "+h[name].Fault)
		}
	}
	if len(faults) == 0 && !g.healthySince.IsZero() && restarts > g.restarts {
		faults = []string{restarted + ": its containers keep restarting"}
	}
	g.restarts = restarts
	if len(faults) > 0 {
		g.healthySince, g.waitsFor = time.Time{}, strings.Join(faults[:min(len(faults), 3)], "; ")
		if now.Sub(g.began) >= timeout {
			return failed
		}
		return undecided
	}
	steady := min(steadyFor, timeout/3).Round(time.Second)
	g.healthySince, g.waitsFor = cmp.Or(g.healthySince, now), fmt.Sprintf("all is healthy, and has to stay so for %v", steady)
	if now.Sub(g.healthySince) >= steady {
		return passed
	}
	return undecided
}

// health covers the bundle's files, the releases of its charts, and the workloads of both.
func (s *source) health() Health {
	files, charts := s.Manifests.Files(s.store.link())
	h := s.Workloads.Health(Owner{s.store.link(), charts})
	for _, f := range files {
		for _, p := range f.Errors {
			h[cmp.Or(p.Object, f.Path)] = Condition{Fault: p.Message}
		}
		if f.State == manifests.StatePending {
			h[f.Path] = Condition{Fault: "it is not applied yet"}
		}
	}
	return h
}

// sickAlready names what is not healthy. Just after a boot that is everything, so it waits for the workloads to start.
func (s *source) sickAlready(ctx context.Context) (sick []string) {
	for {
		sick = nil
		for name, condition := range s.health() {
			if condition.Fault != "" {
				sick = append(sick, name)
			}
			if condition.Down {
				sick = append(sick, name+down)
			}
		}
		slices.Sort(sick)
		if len(sick) == 0 || time.Since(s.unsettled) >= min(settleFor, s.HealthTimeout) {
			return sick
		}
		s.conclude(outcome{state: status.SourcePending, message: "a new bundle waits a moment for " + sick[0] + " to start"})
		s.Workloads.Unstick(ctx, s.owner())
		if !channel.Sleep(ctx, lookEvery/2) {
			return sick
		}
	}
}

func (s *source) owner() Owner {
	_, charts := s.Manifests.Files(s.store.link())
	return Owner{s.store.link(), charts}
}

// resume takes up a trial after a start.
func (s *source) resume(ctx context.Context) {
	s.unsettled = time.Now()
	if (s.record.WentBack || s.record.Trial != nil) && s.store.has(s.record.current()) {
		// lite may have been stopped in the middle of apply.
		s.Workloads.RetainClaims(ctx, Owner{Dir: s.store.link()}, s.Manifests.Declares)
	}
	if s.record.WentBack {
		s.unstickUntil = time.Now().Add(unstickFor)
	}
	if s.record.Trial == nil {
		return
	}
	s.gate = gate{began: time.Now()}
	if s.record.Trial.Starts++; s.record.Trial.Starts >= maxStarts && s.HealthTimeout > 0 {
		s.fail(ctx, fmt.Sprintf("lite has had to start %d times since", maxStarts))
	} else if err := s.save(ctx, s.record); err != nil {
		s.Log.Warn("cannot count this start", "err", err)
	}
}

func (s *source) look(ctx context.Context) {
	s.Workloads.Unstick(ctx, s.owner())
	if s.record.Trial == nil {
		return
	}
	switch v := s.gate.judge(s.health(), s.record.Trial.Sick, time.Now(), s.HealthTimeout); {
	case ctx.Err() != nil:
	case v == passed || s.HealthTimeout == 0:
		s.accept(ctx, eventHealthy, "is healthy")
	case v == failed:
		s.fail(ctx, fmt.Sprintf("after %v, %s", s.HealthTimeout, s.gate.waitsFor))
	}
	s.publish()
}

// accept and fail are called again at the next look if the record cannot be written.
func (s *source) accept(ctx context.Context, e event, how string) {
	next := s.record
	next.Good, next.Trial, next.WentBack = next.current(), nil, false
	if err := s.apply(ctx, next, s.outcome); err != nil {
		s.gate.waitsFor = "cannot record that it " + how + ": " + err.Error()
		return
	}
	s.announce(e, "the bundle "+next.Good.Digest+" "+how)
}

func (s *source) fail(ctx context.Context, cause string) {
	next := s.record
	if !s.store.has(next.Good) {
		s.accept(ctx, eventUnhealthy, "is not healthy, and stays, as there is none to go back to: "+cause)
		return
	}
	f := failure{next.Trial.Digest, cause}
	next.Failed = append(slices.Clone(next.Failed[max(0, len(next.Failed)-maxFailed+1):]), f)
	next.Trial, next.WentBack, next.Standing = nil, true, f.Digest
	if err := s.apply(ctx, next, rolledBack(f)); err != nil {
		s.gate.waitsFor = "it is not healthy, and lite cannot go back: " + err.Error()
		return
	}
	s.unsettled, s.unstickUntil, s.declined = time.Now(), time.Now().Add(unstickFor), declined{}
	s.announce(eventRolledBack, s.outcome.error)
}

func rolledBack(f failure) outcome {
	return outcome{state: status.SourceRolledBack, error: fmt.Sprintf(
		"went back from the bundle %s, which was not healthy (%s): push a mended one, or try it again with `lite manifests sync --force`",
		status.ShortDigest(f.Digest), f.Cause)}
}
