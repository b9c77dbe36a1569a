// Package election lets one process at a time run the controllers. Upstream's
// programs exit when they lose their lease; here a term ends, and the process
// stands again.
package election

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/lite/lite/pkg/config"
)

// Lease is upstream's own, so that lite stands by while a kube-controller-manager runs.
const Lease = "kube-controller-manager"

// Candidate stands for election.
type Candidate struct {
	times config.Election
	lock  *watchedLock
}

// New gives the candidate a name that no other process has, even on a cloned device.
func New(client coordination.LeasesGetter, times config.Election) *Candidate {
	host, _ := os.Hostname() // it is only for people
	return &Candidate{times, &watchedLock{Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: Lease},
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + strings.ToLower(rand.Text()[:10])},
		Client:     client,
	}}}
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
		if err := c.stand(ctx, lead); err != nil {
			return err
		}
		// Another gets its chance, if it was this one that failed.
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(c.times.RetryPeriod):
		}
	}
}

func (c *Candidate) stand(ctx context.Context, lead func(context.Context)) error {
	terms := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Name: Lease, Lock: c.lock,
		LeaseDuration: c.times.LeaseDuration, RenewDeadline: c.times.RenewDeadline, RetryPeriod: c.times.RetryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(term context.Context) { terms <- term }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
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
	if elector.IsLeader() {
		c.release(context.WithoutCancel(ctx))
	}
	return nil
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

// watchedLock notes when the Lease changes. The times in it are by another host's clock.
type watchedLock struct {
	resourcelock.Interface

	mu      sync.Mutex
	raw     []byte
	holder  string
	changed time.Time
}

func (l *watchedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.raw != nil && !bytes.Equal(raw, l.raw) {
			l.holder, l.changed = record.HolderIdentity, time.Now()
		}
		l.raw = raw
	}
	return record, raw, err
}

func (l *watchedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.wrote(record, l.Interface.Create(ctx, record))
}

func (l *watchedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.wrote(record, l.Interface.Update(ctx, record))
}

func (l *watchedLock) wrote(record resourcelock.LeaderElectionRecord, err error) error {
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.raw, l.holder, l.changed = nil, record.HolderIdentity, time.Now()
	}
	return err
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
