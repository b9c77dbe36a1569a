package pki

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/status"
)

// RotatePath is where a running server is asked to Rotate.
const RotatePath = "/lite/certificates/rotate"

// checkInterval bounds how long a new address, or a jump of the clock, goes
// unanswered. A timer set for the day of renewal would notice neither.
const checkInterval = 5 * time.Second

// Renewer keeps the files of a running server current. Upstream watches them,
// and uses each new certificate for the connections that follow.
type Renewer struct {
	Files Files
	// Hosts returns the names and addresses of the API, as of now.
	Hosts func() []string
	// Publish writes the kubeconfig to the paths in Published.
	Publish   func() error
	Published []string
	Log       *slog.Logger

	mu      sync.Mutex
	covered []string
	expires time.Time // of the first leaf to
	stamps  []stamp

	// These have a lock of their own, so that a stalled disk does not hold up Report.
	reportMu sync.Mutex
	failure  error
}

// A stamp changes when its file does.
type stamp struct{ size, modified int64 }

// Ensure brings the files up to date.
func (r *Renewer) Ensure() error { return r.pass(r.Files.Ensure) }

// Rotate reissues every leaf, and the kubeconfig.
func (r *Renewer) Rotate() error { return r.pass(r.Files.Rotate) }

func (r *Renewer) pass(issue func([]string, time.Time, *slog.Logger) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	hosts := canonical(r.Hosts())
	// The kubeconfig must name the current port even if nothing could be issued.
	err := cmp.Or(issue(hosts, time.Now(), r.Log), r.Publish())
	r.covered, r.stamps = hosts, nil
	if err == nil {
		leaves := slices.DeleteFunc(r.Files.Inspect(time.Now()), func(c status.Certificate) bool { return c.Authority })
		nearest, _ := status.FirstToExpire(leaves)
		r.expires, r.stamps = nearest.Expires, r.stamp()
	}
	r.reportMu.Lock()
	defer r.reportMu.Unlock()
	r.failure = err
	return err
}

// Run looks after the files until ctx ends. A failure is tried again.
func (r *Renewer) Run(ctx context.Context) error {
	for channel.Sleep(ctx, checkInterval) {
		if r.due() {
			if err := r.Ensure(); err != nil {
				r.Log.Error("cannot renew the certificates", "err", err)
			}
		}
	}
	return nil
}

// due overlooks a host that has gone, so a link that flaps costs no writes.
func (r *Renewer) due() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	isNew := func(host string) bool { return !slices.Contains(r.covered, host) }
	return renewalDue(r.expires, time.Now()) || slices.ContainsFunc(canonical(r.Hosts()), isNew) || !slices.Equal(r.stamps, r.stamp())
}

func (r *Renewer) stamp() (stamps []stamp) {
	paths := slices.Clone(r.Published)
	for _, a := range r.Files.authorities() {
		paths = append(paths, a.Cert, a.Key, a.Signer)
	}
	for _, l := range r.Files.leaves(nil) {
		paths = append(paths, l.path)
	}
	for _, path := range paths {
		var s stamp
		if info, err := os.Stat(path); err == nil {
			s = stamp{info.Size(), info.ModTime().UnixNano()}
		}
		stamps = append(stamps, s)
	}
	return stamps
}

// Report describes the certificates, and lists what is wrong.
func (r *Renewer) Report() ([]status.Certificate, []string) {
	all := r.Files.Inspect(time.Now())
	problems := Problems(all)
	r.reportMu.Lock()
	defer r.reportMu.Unlock()
	if r.failure != nil && !slices.Contains(problems, r.failure.Error()) {
		problems = append(problems, fmt.Sprintf("renewal fails: %v", r.failure))
	}
	return all, problems
}
