package server

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/lite/lite/pkg/controllers/election"
)

// scheduleInTurn is the scheduler's step beside an API server that may have a
// kube-scheduler. It returns once this process schedules, or another has that Lease.
func (l *leadership) scheduleInTurn(ctx context.Context, d *duties) error {
	candidate := l.candidate.Also(l.schedulerOptions.Lease())
	l.scheduling.Store(candidate)
	var running atomic.Bool
	d.stack.add("scheduler", termGrace).run(func(ctx context.Context) error {
		// The informers that it borrows serve one scheduler in their life, so the whole term ends with its own.
		standing, withdraw := context.WithCancelCause(ctx)
		defer withdraw(nil)
		err := candidate.Run(standing, func(term context.Context) {
			own := l.newDuties(term)
			own.manager = d.manager
			withdraw(own.perform(term, []step{{run: own.startScheduler}}, func() { running.Store(true) }))
			_ = own.stack.stop(nil) // it has nothing to release
		})
		return errors.Join(err, context.Cause(standing))
	})
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		return running.Load() || rival(candidate) != "", nil
	})
}

// rival is the other process that a candidate stands by for, if any.
func rival(c *election.Candidate) string {
	if c == nil || c.Holder() == c.Name() {
		return ""
	}
	return c.Holder()
}
