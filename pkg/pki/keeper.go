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

// Keeper keeps the files of a running server current. Upstream watches them,
// and uses each new certificate for the connections that follow.
type Keeper struct {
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
func (k *Keeper) Ensure() error { return k.pass(k.Files.Ensure) }

// Rotate reissues every leaf, and the kubeconfig.
func (k *Keeper) Rotate() error { return k.pass(k.Files.Rotate) }

func (k *Keeper) pass(issue func([]string, time.Time, *slog.Logger) error) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	hosts := canonical(k.Hosts())
	// The kubeconfig must name the current port even if nothing could be issued.
	err := cmp.Or(issue(hosts, time.Now(), k.Log), k.Publish())
	k.covered, k.stamps = hosts, nil
	if err == nil {
		leaves := slices.DeleteFunc(k.Files.Inspect(time.Now()), func(c status.Certificate) bool { return c.Authority })
		nearest, _ := status.FirstToExpire(leaves)
		k.expires, k.stamps = nearest.Expires, k.stamp()
	}
	k.reportMu.Lock()
	defer k.reportMu.Unlock()
	k.failure = err
	return err
}

// Run looks after the files until ctx ends. A failure is tried again.
func (k *Keeper) Run(ctx context.Context) error {
	for channel.Sleep(ctx, checkInterval) {
		if k.due() {
			if err := k.Ensure(); err != nil {
				k.Log.Error("cannot renew the certificates", "err", err)
			}
		}
	}
	return nil
}

// due overlooks a host that has gone, so a link that flaps costs no writes.
func (k *Keeper) due() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	isNew := func(host string) bool { return !slices.Contains(k.covered, host) }
	return renewalDue(k.expires, time.Now()) || slices.ContainsFunc(canonical(k.Hosts()), isNew) || !slices.Equal(k.stamps, k.stamp())
}

func (k *Keeper) stamp() (stamps []stamp) {
	paths := slices.Clone(k.Published)
	for _, a := range k.Files.authorities() {
		paths = append(paths, a.Cert, a.Key, a.Signer)
	}
	for _, l := range k.Files.leaves(nil) {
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
func (k *Keeper) Report() ([]status.Certificate, []string) {
	all := k.Files.Inspect(time.Now())
	problems := Problems(all)
	k.reportMu.Lock()
	defer k.reportMu.Unlock()
	if k.failure != nil && !slices.Contains(problems, k.failure.Error()) {
		problems = append(problems, fmt.Sprintf("renewal fails: %v", k.failure))
	}
	return all, problems
}
