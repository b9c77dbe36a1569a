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

	"github.com/lite/lite/pkg/controllers"
	"github.com/lite/lite/pkg/controllers/election"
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
}

// start returns once the duties are done by this process, or another is seen to lead.
func (l *leadership) start(ctx context.Context) error {
	c := l.adminConfig("election")
	c.Timeout = l.cfg.Election.RenewDeadline / 2 // so one request that hangs does not lose the lease
	client := kubernetes.NewForConfigOrDie(c)
	l.candidate = election.New(client.CoordinationV1(), l.cfg.Election)
	l.parts.add("election", resignGrace).run(func(ctx context.Context) error { return l.candidate.Run(ctx, l.lead) })

	l.waiting(errors.New("there is no leader yet"))
	err := wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		if failure := l.failure.Load(); failure != nil {
			return false, *failure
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
	stack := newParts(l.log)
	d := &duties{server: l.server, stack: &stack, grace: termGrace, as: controllers.API{ClientConfig: func(user string, groups ...string) *rest.Config {
		c := l.clientConfig(user, groups...)
		c.Wrap(election.Fence(term))
		return c
	}}}
	stack.bound = term
	var err error
	for _, step := range d.steps() {
		if err == nil {
			err = step.run(term)
		}
	}
	if err == nil {
		l.failure.Store(nil)
		l.onDuty.Store(d)
		select {
		case <-term.Done():
		case err = <-stack.failed:
		}
		l.onDuty.Store(nil)
	}
	if term.Err() == nil {
		l.log.Error("giving up the lead", "err", err)
		l.failure.Store(&err)
	} else if !l.stopping.Load() {
		l.log.Warn("lost the lease: stopping the controllers, the scheduler and the manifests, and standing again")
	}
	_ = stack.stop(nil) // they have nothing to release
}

func (l *leadership) report(ctx context.Context, r *status.Report) (problems []string) {
	r.Election = &status.Election{Candidate: l.candidate.Name(), Leader: l.candidate.Leader()}
	if !l.controllerOptions.HasKeys() {
		r.Warnings = append(r.Warnings, fmt.Sprintf("without the cluster's keys, no certificate request or token Secret is signed: copy the API server's pki directory to %s", l.cfg.DataDir.PKI()))
	}
	if d := l.onDuty.Load(); d != nil {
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
