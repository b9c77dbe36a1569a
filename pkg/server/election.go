package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/clients"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/election"
	"github.com/lite/lite/pkg/controllers/kube"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/status"
)

const (
	// termGrace bounds the wait for each group of a term. One that is late can no longer reach the API.
	termGrace = 5 * time.Second
	// resignGrace lets a server that stops hand the lead over.
	resignGrace = time.Second
	// accountTimeout bounds the wait for the default service account, as the leader may not run its controller.
	accountTimeout = 10 * time.Second
)

var (
	errTermOver = errors.New("its lease has run out")
	errNoCaches = errors.New("could not fill their caches")
)

// elector runs the leader's work whenever this process has the lease.
type elector struct {
	leader    *leader
	api       clients.Factory
	log       *slog.Logger
	candidate *election.Candidate

	leading atomic.Pointer[lifecycle.Manager] // of a term that has started
	failure atomic.Pointer[error]             // why the last term could not start
	// scheduling stands for the scheduler's own Lease, in the role controllers.
	scheduling atomic.Pointer[election.Candidate]
	// timeout bounds the start of the controllers, and of the scheduler. It doubles when it runs out, so a slow machine gets there.
	timeout time.Duration
}

// startElection returns once this process does the leader's work, or another is seen to lead.
func startElection(ctx context.Context, m *lifecycle.Manager, l *leader, api clients.Factory) error {
	m.Begin("controllers")
	times := l.cfg.Election
	c := api.AdminConfig("election")
	c.Timeout = times.RenewDeadline / 2 // so one request that hangs does not lose the lease
	client := kubernetes.NewForConfigOrDie(c)
	e := &elector{
		leader: l, api: api, log: m.Log, candidate: election.New(client.CoordinationV1(), times), timeout: 4 * times.LeaseDuration,
	}
	m.AddCheck(e.check)
	group := m.Group("election")
	group.Grace = resignGrace
	group.Go(func(ctx context.Context) error {
		return e.candidate.Run(ctx, func(lease context.Context) { e.lead(ctx, lease) })
	})

	m.Waiting(errors.New("there is no leader yet"))
	err := wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		if failure := e.failure.Load(); failure != nil {
			if !errors.Is(*failure, errNoCaches) {
				return false, *failure
			}
			m.Waiting(*failure)
		}
		leader := e.candidate.Leader()
		return e.leading.Load() != nil || leader != "" && leader != e.candidate.Name(), nil
	})
	if err != nil || e.leading.Load() != nil {
		return err
	}
	m.Log.Info("standing by", "leader", e.candidate.Leader())
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, accountTimeout, true, func(ctx context.Context) (bool, error) {
		_, err := client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err == nil, nil
	})
	return nil
}

// lead builds everything anew, informers included, and leaves nothing running.
func (e *elector) lead(process, lease context.Context) {
	e.log.Info("taking the lead", "as", e.candidate.Name())
	t := e.newTerm(lease)
	err := serveTerm(lease, t.m, func(ctx context.Context) error {
		if err := e.start(ctx, t); err != nil {
			return err
		}
		e.failure.Store(nil)
		e.leading.Store(t.m)
		return nil
	})
	e.leading.Store(nil)
	if lease.Err() == nil {
		e.log.Error("giving up the lead", "err", err)
		e.failure.Store(&err)
	} else if process.Err() == nil {
		e.log.Warn("lost the lease: stopping the controllers, the scheduler and the manifests, and standing again")
	}
	_ = t.m.Stop(nil) // a term has nothing that can fail to be released
}

// newTerm returns one whose clients refuse every request once the lease has ended.
func (e *elector) newTerm(lease context.Context) term {
	fenced := func(user string, groups ...string) *rest.Config {
		c := e.api.For(user, groups...)
		c.Wrap(election.Fence(lease))
		return c
	}
	return e.leader.newTerm(lifecycle.NewManager(lease, e.log, termGrace), kube.API{ClientConfig: fenced})
}

func (e *elector) start(ctx context.Context, t term) error {
	var controllers *kube.Manager
	err := e.inTime(ctx, "controllers", func(ctx context.Context) (err error) {
		controllers, err = t.startControllers(ctx)
		return err
	})
	if err != nil {
		return err
	}
	err = e.inTime(ctx, "scheduler", func(ctx context.Context) error {
		if e.leader.cfg.Role == config.RoleControllers {
			return e.scheduleInTurn(ctx, t, controllers)
		}
		return t.startScheduler(ctx, controllers)
	})
	if err != nil {
		return err
	}
	return t.startManifests(ctx, controllers)
}

// inTime keeps a leader from holding the lease while its informers fail for ever.
func (e *elector) inTime(ctx context.Context, name string, start func(context.Context) error) error {
	starting, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	err := start(starting)
	if err != nil && starting.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("the informers of the %s %w in %v: see lite's log for the requests that fail", name, errNoCaches, e.timeout)
		e.timeout *= 2
	}
	return err
}

// serveTerm calls start, and returns why the term must end. One group may fail while another starts.
func serveTerm(lease context.Context, m *lifecycle.Manager, start func(context.Context) error) error {
	ctx, fail := context.WithCancelCause(lease)
	defer fail(nil)
	go func() {
		select {
		case err := <-m.Failed():
			fail(err)
		case <-ctx.Done():
		}
	}()
	if err := start(ctx); err != nil {
		fail(err)
	}
	<-ctx.Done()
	if lease.Err() != nil {
		return errTermOver
	}
	return context.Cause(ctx)
}

// scheduleInTurn starts the scheduler beside an API server that may have a
// kube-scheduler. It returns once this process schedules, or another has that Lease.
func (e *elector) scheduleInTurn(ctx context.Context, t term, controllers *kube.Manager) error {
	candidate := e.candidate.Also(e.leader.schedulerOptions.Lease())
	e.scheduling.Store(candidate)
	var running atomic.Bool
	t.m.Go("scheduler", func(ctx context.Context) error {
		// The informers that it borrows serve one scheduler in their life, so the whole term ends with its own.
		standing, withdraw := context.WithCancelCause(ctx)
		defer withdraw(nil)
		err := candidate.Run(standing, func(lease context.Context) {
			own := e.newTerm(lease)
			withdraw(serveTerm(lease, own.m, func(ctx context.Context) error {
				err := own.startScheduler(ctx, controllers)
				running.Store(err == nil)
				return err
			}))
			_ = own.m.Stop(nil) // it has nothing to release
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

func (e *elector) check(ctx context.Context, r *status.Report) (problems []string) {
	r.Election = &status.Election{Candidate: e.candidate.Name(), Leader: e.candidate.Leader()}
	if !e.leader.controllerOptions.HasKeys() {
		r.Warnings = append(r.Warnings, fmt.Sprintf("without the cluster's keys, no certificate request or token Secret is signed: "+
			"copy the API server's pki directory to %s", e.leader.cfg.DataDir.PKI()))
	}
	if term := e.leading.Load(); term != nil {
		if other := rival(e.scheduling.Load()); other != "" {
			r.Warnings = append(r.Warnings,
				fmt.Sprintf("the scheduler stands by, as %s has the Lease %s", other, e.leader.schedulerOptions.Lease()))
		}
		return term.Check(ctx, r)
	}
	if failure := e.failure.Load(); failure != nil {
		problems = append(problems, fmt.Sprint("this process had to give up the lead: ", *failure))
	}
	if r.Election.Leader == "" {
		problems = append(problems, "there is no leader, so no controller runs: if this lasts, check the API server and the datastore")
	}
	return problems
}
