package server

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/election"
	"github.com/lite/lite/pkg/controllers/kube"
	"github.com/lite/lite/pkg/status"
)

const (
	// termGrace bounds the wait for each part of a term. One that is late can no longer reach the API.
	termGrace = 5 * time.Second
	// resignGrace lets a server that stops hand the lead over.
	resignGrace = time.Second
	// accountPatience bounds the wait for the default service account, as the leader may not run its controller.
	accountPatience = 10 * time.Second
)

// leadership runs the duties whenever this process has the lease.
type leadership struct {
	*server
	candidate *election.Candidate
	failure   atomic.Pointer[error] // why the last term could not start
	// scheduling stands for the scheduler's own Lease, in the role controllers.
	scheduling atomic.Pointer[election.Candidate]
	// patience bounds the start of the controllers, and of the scheduler. It doubles when it runs out, so a slow machine gets there.
	patience time.Duration
}

var (
	errTermOver = errors.New("its lease has run out")
	errNoCaches = errors.New("could not fill their caches")
)

// start returns once the duties are done by this process, or another is seen to lead.
func (l *leadership) start(ctx context.Context) error {
	c := l.adminConfig("election")
	c.Timeout = l.cfg.Election.RenewDeadline / 2 // so one request that hangs does not lose the lease
	client := kubernetes.NewForConfigOrDie(c)
	l.patience = 4 * l.cfg.Election.LeaseDuration
	l.candidate = election.New(client.CoordinationV1(), l.cfg.Election)
	l.parts.add("election", resignGrace).run(func(ctx context.Context) error { return l.candidate.Run(ctx, l.lead) })

	l.waiting(errors.New("there is no leader yet"))
	err := wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		if failure := l.failure.Load(); failure != nil {
			if !errors.Is(*failure, errNoCaches) {
				return false, *failure
			}
			l.waiting(*failure)
		}
		leader := l.candidate.Leader()
		return l.onDuty.Load() != nil || leader != "" && leader != l.candidate.Name(), nil
	})
	if err != nil || l.onDuty.Load() != nil {
		return err
	}
	l.log.Info("standing by", "leader", l.candidate.Leader())
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, accountPatience, true, func(ctx context.Context) (bool, error) {
		_, err := client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err == nil, nil
	})
	return nil
}

// lead builds everything anew, informers included, and leaves nothing running.
func (l *leadership) lead(term context.Context) {
	l.log.Info("taking the lead", "as", l.candidate.Name())
	d := l.newDuties(term)
	steps := d.steps()
	if l.cfg.Role == config.RoleControllers {
		steps[1].run = func(ctx context.Context) error { return l.scheduleInTurn(ctx, d) }
	}
	steps[0], steps[1] = l.impatient(steps[0]), l.impatient(steps[1])
	err := d.perform(term, steps, func() {
		l.failure.Store(nil)
		l.onDuty.Store(d)
	})
	l.onDuty.Store(nil)
	if term.Err() == nil {
		l.log.Error("giving up the lead", "err", err)
		l.failure.Store(&err)
	} else if !l.stopping.Load() {
		l.log.Warn("lost the lease: stopping the controllers, the scheduler and the manifests, and standing again")
	}
	_ = d.stack.stop(nil) // they have nothing to release
}

func (l *leadership) newDuties(term context.Context) *duties {
	stack := newParts(l.log)
	stack.bound = term
	fenced := func(user string, groups ...string) *rest.Config {
		c := l.clientConfig(user, groups...)
		c.Wrap(election.Fence(term))
		return c
	}
	return &duties{server: l.server, stack: &stack, grace: termGrace, as: kube.API{ClientConfig: fenced}}
}

// impatient keeps a leader from holding the lease while its informers fail for ever.
func (l *leadership) impatient(s step) step {
	return step{name: s.name, run: func(ctx context.Context) error {
		starting, cancel := context.WithTimeout(ctx, l.patience)
		defer cancel()
		err := s.run(starting)
		if err != nil && starting.Err() != nil && ctx.Err() == nil {
			err = fmt.Errorf("the informers of the %s %w in %v: see lite's log for the requests that fail", s.name, errNoCaches, l.patience)
			l.patience *= 2
		}
		return err
	}}
}

// perform takes the steps, calls started, and returns why the duties must end. A part may fail while another starts.
func (d *duties) perform(term context.Context, steps []step, started func()) error {
	ctx, fail := context.WithCancelCause(term)
	defer fail(nil)
	go func() {
		select {
		case err := <-d.stack.failed:
			fail(err)
		case <-ctx.Done():
		}
	}()
	for _, step := range steps {
		if err := step.run(ctx); err != nil {
			fail(err)
			break
		}
	}
	if ctx.Err() == nil {
		started()
	}
	if <-ctx.Done(); term.Err() != nil {
		return errTermOver
	}
	return context.Cause(ctx)
}

func (l *leadership) report(ctx context.Context, r *status.Report) (problems []string) {
	r.Election = &status.Election{Candidate: l.candidate.Name(), Leader: l.candidate.Leader()}
	if !l.controllerOptions.HasKeys() {
		r.Warnings = append(r.Warnings, fmt.Sprintf("without the cluster's keys, no certificate request or token Secret is signed: copy the API server's pki directory to %s", l.cfg.DataDir.PKI()))
	}
	if d := l.onDuty.Load(); d != nil {
		if other := rival(l.scheduling.Load()); other != "" {
			r.Warnings = append(r.Warnings,
				fmt.Sprintf("the scheduler stands by, as %s has the Lease %s", other, l.schedulerOptions.Lease()))
		}
		return append(d.reportControllers(ctx, r), d.reportManifests(ctx, r)...)
	}
	if failure := l.failure.Load(); failure != nil {
		problems = append(problems, fmt.Sprint("this process had to give up the lead: ", *failure))
	}
	if r.Election.Leader == "" {
		problems = append(problems, "there is no leader, so no controller runs: if this lasts, check the API server and the datastore")
	}
	return problems
}
