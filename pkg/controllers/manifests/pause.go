package manifests

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lite/lite/pkg/controllers/manifests/cluster"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/manifest/parse"
)

// Paused is an object that lite leaves alone for now, as a person has asked.
type Paused struct {
	Object
	File string `json:"file"`
	// Until is absent if the pause lasts until it is ended by hand.
	Until time.Time `json:"until,omitzero"`
}

// String says how the pause ends.
func (p Paused) String() string {
	until := ""
	if !p.Until.IsZero() {
		until = " until " + p.Until.UTC().Format(time.RFC3339)
	}
	return fmt.Sprintf("%s is paused%s, so %s does not apply to it: resume with `%s-`", p.Object,
		until, cmp.Or(p.File, "its file"), p.pauseCommand())
}

func (o Object) pauseCommand() string {
	command := "kubectl label"
	if o.Namespace != "" {
		command += " -n " + o.Namespace
	}
	kind := parse.Kind{Group: o.Group, Kind: strings.ToLower(o.Kind)}
	return fmt.Sprintf("%s %s/%s %s", command, kind, o.Name, parse.LabelPaused)
}

// pause is the course of one object's pause.
type pause struct {
	plan.Pause
	// end is on the monotonic clock, and zero if there is none.
	end   time.Time
	retry cluster.Backoff
}

// newPause trusts the wall clock only as far as it is plausible.
func newPause(p plan.Pause, now time.Time) *pause {
	if p.For <= 0 {
		return &pause{Pause: p}
	}
	passed := min(max(now.Sub(time.Unix(p.Since, 0)), 0), p.For)
	return &pause{Pause: p, end: now.Add(p.For - passed)}
}

// resumeTasks follows the pauses, and returns the tasks that end those which have run out.
func (l *loop) resumeTasks(now time.Time) (tasks []*task) {
	pauses := map[parse.Key]*pause{}
	for key, live := range l.tracker.Live {
		if !live.Pause.On {
			continue
		}
		p := l.pauses[key]
		if p == nil || p.For != live.Pause.For {
			p = newPause(live.Pause, now)
		}
		pauses[key] = p
		resource, watched := l.tracker.Watched(key.Kind)
		switch {
		case p.end.IsZero() || !watched || l.running[key] != nil:
		case now.Before(p.end):
			l.planBy(p.end)
		case !p.retry.Due(now):
			l.planBy(p.retry.At)
		default:
			tasks = append(tasks, &task{
				action: actionResume, key: key, resource: resource, prior: cluster.Prior{UID: live.UID}, retry: true,
			})
		}
	}
	l.pauses = pauses
	return tasks
}

func (l *loop) finishResume(t *task) {
	if t.err == nil {
		l.tracker.Record(t.applied.Seen)
		l.announce(t, t.prior.UID, operationResume, "Resumed", "is no longer paused, as its time is up")
	} else if p := l.pauses[t.key]; p != nil {
		p.retry.Fail(time.Now())
	}
}

func (l *loop) paused() []Paused {
	all := []Paused{}
	for key, p := range l.pauses {
		all = append(all, Paused{objectOf(key), l.tracker.Live[key].Origin.String(), p.end.Truncate(time.Second)})
	}
	slices.SortFunc(all, func(a, b Paused) int { return strings.Compare(a.Object.String(), b.Object.String()) })
	return all
}
