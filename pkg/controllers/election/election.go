// Package election lets one process at a time run the controllers. Upstream's
// programs exit when they lose their lease; here a term ends, and the process
// stands again.
package election

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/config"
)

// Lease is upstream's own, so that lite stands by while a kube-controller-manager runs.
const Lease = "kube-controller-manager"

// Candidate stands for election.
type Candidate struct {
	times  config.Election
	lock   *watchedLock
	client coordination.LeasesGetter
}

// New gives the candidate a name that no other process has, even on a cloned device.
func New(client coordination.LeasesGetter, times config.Election) *Candidate {
	host, _ := os.Hostname() // it is only for people
	return newCandidate(client, times, Lease, host+"_"+strings.ToLower(rand.Text()[:10]))
}

func newCandidate(client coordination.LeasesGetter, times config.Election, lease, name string) *Candidate {
	return &Candidate{times, &watchedLock{Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: lease},
		LockConfig: resourcelock.ResourceLockConfig{Identity: name},
		Client:     client,
	}}, client}
}

// Also returns a leader's candidate for a further Lease. It does not wait for the
// former leader, which held that one only during its own term.
func (c *Candidate) Also(lease string) *Candidate {
	c.lock.mu.Lock()
	defer c.lock.mu.Unlock()
	also := newCandidate(c.client, c.times, lease, c.Name())
	also.lock.deposed = c.lock.other
	return also
}

// Holder is whom the Lease named when it was last read or written, alive or not.
func (c *Candidate) Holder() string {
	c.lock.mu.Lock()
	defer c.lock.mu.Unlock()
	return c.lock.named
}

// Name is the candidate's in the Lease.
func (c *Candidate) Name() string { return c.lock.Identity() }

// Leader is the holder of the Lease, if it has been seen to write it within the lease's duration.
func (c *Candidate) Leader() string {
	c.lock.mu.Lock()
	defer c.lock.mu.Unlock()
	if time.Since(c.lock.changed) > c.times.LeaseDuration {
		return ""
	}
	return c.lock.holder
}

// Run calls lead for each term, until ctx ends. The context of lead ends with
// the term, and the Lease is given up only once lead has returned.
func (c *Candidate) Run(ctx context.Context, lead func(context.Context)) error {
	for {
		pause := c.times.RetryPeriod
		if err := c.campaign(ctx, func(term context.Context) {
			// One that gives up lets every other try first.
			lead(term)
			if term.Err() == nil {
				pause = c.times.LeaseDuration
			}
		}); err != nil {
			return err
		}
		if !channel.Sleep(ctx, pause) {
			return nil
		}
	}
}

func (c *Candidate) campaign(ctx context.Context, lead func(context.Context)) error {
	// Upstream waits up to 2.2 periods between tries for the Lease, which would add
	// 13 s to a failover. So it is won at a shorter period, and then kept at the real one.
	won, err := c.elect(ctx, &untilWon{Interface: c.lock}, time.Duration(float64(c.times.RetryPeriod)/(1+leaderelection.JitterFactor)),
		func(context.Context) {})
	if won && err == nil {
		_, err = c.elect(ctx, c.lock, c.times.RetryPeriod, lead)
		c.release(context.WithoutCancel(ctx))
	}
	return err
}

// elect calls lead once the Lease is had, and renews it until lead returns.
func (c *Candidate) elect(
	ctx context.Context, lock resourcelock.Interface, period time.Duration, lead func(context.Context),
) (won bool, err error) {
	terms := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Name: Lease, Lock: lock,
		LeaseDuration: c.times.LeaseDuration, RenewDeadline: c.times.RenewDeadline, RetryPeriod: period,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { terms <- term }, OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return false, err
	}
	standing, withdraw := context.WithCancel(ctx)
	defer withdraw()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		elector.Run(standing)
	}()
	select {
	case term := <-terms:
		lead(term)
		withdraw()
		<-ended
	case <-ended:
	}
	return elector.IsLeader(), nil
}

// release spares the next leader the wait. Upstream's would come before the term's work has stopped.
func (c *Candidate) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, c.times.RetryPeriod)
	defer cancel()
	if record, _, err := c.lock.Get(ctx); err == nil && record.HolderIdentity == c.Name() {
		record.HolderIdentity, record.LeaseDurationSeconds = "", 1
		_ = c.lock.Update(ctx, *record) // then it runs out
	}
}

// Fence makes a transport refuse requests once a term is over, whatever their own context.
func Fence(term context.Context) func(http.RoundTripper) http.RoundTripper {
	return func(next http.RoundTripper) http.RoundTripper { return fence{term, next} }
}

type fence struct {
	term context.Context
	next http.RoundTripper
}

func (f fence) RoundTrip(r *http.Request) (*http.Response, error) {
	err := f.term.Err()
	if err == nil {
		return f.next.RoundTrip(r)
	}
	if r.Body != nil {
		err = errors.Join(err, r.Body.Close())
	}
	return nil, err
}
