package lifecycle

import (
	"context"
	"slices"
	"sync"

	"github.com/lite/lite/pkg/status"
)

// A Check adds what it knows to a report, and returns one line for each problem, with its remedy.
type Check func(context.Context, *status.Report) (problems []string)

// Parts follows a start through its named parts, and then knows how each is.
type Parts struct {
	// OnProgress, if set, is told what the start is waiting for whenever that changes.
	OnProgress func(waitingFor string)

	mu        sync.Mutex
	parts     []part
	current   int
	obstacle  string
	ready     bool
	summaries []func(context.Context, *status.Report)
}

type part struct {
	name   string
	checks []Check
}

// Plan names the parts in advance, so that the status of a start can list those still to come.
func (p *Parts) Plan(names ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range names {
		p.parts = append(p.parts, part{name: name})
	}
}

// Names lists the parts in the order of the start.
func (p *Parts) Names() (names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, part := range p.parts {
		names = append(names, part.name)
	}
	return names
}

func (p *Parts) index(name string) int {
	return slices.IndexFunc(p.parts, func(part part) bool { return part.name == name })
}

// Begin says that the parts before this one have started.
func (p *Parts) Begin(name string) {
	p.mu.Lock()
	if p.index(name) < 0 {
		p.parts = append(p.parts, part{name: name})
	}
	p.current, p.obstacle = p.index(name), ""
	p.mu.Unlock()
	p.tell(name)
}

// Waiting says why the current part has not started yet.
func (p *Parts) Waiting(cause error) {
	p.mu.Lock()
	changed := p.obstacle != cause.Error()
	p.obstacle = cause.Error()
	p.mu.Unlock()
	if changed {
		p.tell(cause.Error())
	}
}

func (p *Parts) tell(waitingFor string) {
	if p.OnProgress != nil {
		p.OnProgress(waitingFor)
	}
}

// Current returns the part that is starting, and the obstacle that it knows of, if any.
func (p *Parts) Current() (name, obstacle string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.parts[p.current].name, p.obstacle
}

// AddCheck adds to the health of the current part.
func (p *Parts) AddCheck(check Check) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.parts[p.current].checks = append(p.parts[p.current].checks, check)
}

// AddSummary adds a function that sees the report once every part is in it.
func (p *Parts) AddSummary(summarize func(context.Context, *status.Report)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.summaries = append(p.summaries, summarize)
}

// SetReady ends the start. Only this marks the last part as started, so that both are seen at once.
func (p *Parts) SetReady() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ready = true
}

// Started reports whether the start has got past a part.
func (p *Parts) Started(name string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ready || p.index(name) < p.current
}

// Report sets the state, and adds the parts with whatever their checks say.
func (p *Parts) Report(ctx context.Context, r *status.Report) {
	p.mu.Lock()
	parts, summaries, current, obstacle, ready := slices.Clone(p.parts), p.summaries, p.current, p.obstacle, p.ready
	p.mu.Unlock()

	// A start is asked after many times a second, and has no CPU to spare for checks.
	if !ready {
		r.State, r.Problems = status.Starting, []string{"waiting for the part " + parts[current].name}
		if obstacle != "" {
			r.Problems[0] += ": " + obstacle
		}
		for i, part := range parts {
			r.Parts = append(r.Parts, status.Part{Name: part.name, State: status.Starting})
			if i < current {
				r.Parts[i].State = status.Ready
			}
		}
		return
	}
	r.State = status.Ready
	for _, part := range parts {
		r.AddPart(part.name, part.check(ctx, r))
	}
	for _, summarize := range summaries {
		summarize(ctx, r)
	}
}

// Check is the checks of all the parts as one, for a Manager that is itself a part of another.
func (p *Parts) Check(ctx context.Context, r *status.Report) (problems []string) {
	p.mu.Lock()
	parts := slices.Clone(p.parts)
	p.mu.Unlock()
	for _, part := range parts {
		problems = append(problems, part.check(ctx, r)...)
	}
	return problems
}

func (p part) check(ctx context.Context, r *status.Report) (problems []string) {
	for _, check := range p.checks {
		problems = append(problems, check(ctx, r)...)
	}
	return problems
}
