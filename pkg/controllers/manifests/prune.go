package manifests

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/manifest/parse"
)

// PruneOptions say what a person confirms.
type PruneOptions struct {
	// Protected extends the deletion to Namespaces, CRDs, volumes and claims.
	Protected bool `json:"protected,omitempty"`
	// Release keeps the held objects in the cluster, and stops managing them.
	Release bool `json:"release,omitempty"`
	DryRun  bool `json:"dryRun,omitempty"`
}

// PruneResult is what Prune did, or would do.
type PruneResult struct {
	Deleted  []Object `json:"deleted"`
	Released []Object `json:"released"`
	// Reverted objects went back from an override to an earlier directory's version.
	Reverted []Object `json:"reverted"`
	// Held is what still stays.
	Held   []Held   `json:"held"`
	Errors []string `json:"errors,omitempty"`
}

// Prune confirms the removal of what is held back.
func (c *Controller) Prune(ctx context.Context, o PruneOptions) (PruneResult, error) {
	result := PruneResult{Deleted: []Object{}, Released: []Object{}, Reverted: []Object{}}
	var tasks []*task
	if err := c.ask(ctx, func(l *loop) { tasks, result.Held = l.confirm(ctx, o) }); err != nil {
		return PruneResult{}, err
	}
	for _, t := range tasks {
		if !o.DryRun {
			t.perform(ctx, c.client)
		}
		switch {
		case t.err != nil:
			result.Errors = append(result.Errors, t.key.String()+": "+t.err.Error())
		case t.action == actionDelete:
			result.Deleted = append(result.Deleted, objectOf(t.key))
		case t.action == actionRelease:
			result.Released = append(result.Released, objectOf(t.key))
		default:
			result.Reverted = append(result.Reverted, objectOf(t.key))
		}
	}
	if o.DryRun {
		return result, nil
	}
	// What was done is announced even if the person has stopped waiting.
	err := c.ask(context.WithoutCancel(ctx), func(l *loop) {
		for _, t := range tasks {
			if t.err == nil && t.target == nil {
				l.finishRemoval(t)
			}
		}
		l.plan, _ = l.usage.decide(context.WithoutCancel(ctx), l.client, l.input())
		l.publish()
		l.planSoon()
	})
	return result, err
}

// confirm returns the tasks that a confirmation allows, and what stays held.
func (l *loop) confirm(ctx context.Context, o PruneOptions) ([]*task, []Held) {
	if o.Release {
		var release []parse.Key
		held := slices.DeleteFunc(slices.Clone(l.plan.Held), func(h plan.Held) bool {
			if l.declared.ByKey[h.Key] != nil || h.Reason.OfOwnFile() {
				return false
			}
			release = append(release, h.Key)
			return true
		})
		return l.removalTasks(release, nil), heldOf(held, l.tracker.Live)
	}

	in := l.input()
	in.Confirmed, in.ConfirmedProtected = true, o.Protected
	confirmed, _ := new(usage).decide(ctx, l.client, in)
	for _, h := range confirmed.Held {
		if h.Reason.Passing() && !o.DryRun {
			l.accepted[h.Key] = true
		}
	}
	if !o.DryRun {
		l.published.trust(l.snapshot.Dirs)
	}
	tasks := l.removalTasks(confirmed.Release, confirmed.Delete)
	planned := make(map[*plan.Target]bool, len(l.plan.Apply))
	for _, t := range l.plan.Apply {
		planned[t] = true
	}
	for _, t := range confirmed.Apply {
		if resource, obstacle := l.tracker.ResourceFor(t.Object); !planned[t] && obstacle == nil {
			prior := l.objects[t.Key].prior(l.tracker.Live[t.Key])
			tasks = append(tasks, &task{action: actionApply, key: t.Key, resource: resource, target: t, prior: prior})
		}
	}
	return tasks, heldOf(confirmed.Held, l.tracker.Live)
}

// request is work for the loop's goroutine.
type request struct {
	at   time.Time
	work func(*loop)
	done chan struct{}
}

var errStopped = errors.New("the manifests controller is stopping: try again")

// ask runs work in the loop, on a plan made from a scan that began after the call.
func (c *Controller) ask(ctx context.Context, work func(*loop)) error {
	r := request{time.Now(), work, make(chan struct{})}
	for requests := c.requests; ; requests = nil {
		select {
		case requests <- r:
		case <-r.done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-c.stopped:
			return errStopped
		}
	}
}

func (l *loop) answer() {
	l.waiting = slices.DeleteFunc(l.waiting, func(r request) bool {
		if l.snapshot.At.Before(r.at) {
			return false
		}
		r.work(l)
		close(r.done)
		return true
	})
}
