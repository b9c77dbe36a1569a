package manifests

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/lite/lite/pkg/controllers/manifests/cluster"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/manifest/source"
)

// ledgerState is the ledger as it should be, and the keeping of it in the cluster.
type ledgerState struct {
	cluster.Ledger
	// vouched is plan.Input.Vouched. It is not stored, so a restart errs on the
	// side of holding.
	vouched map[parse.Key]bool
	// suspicious is set if the latest change gave reason to distrust a directory.
	suspicious bool
	// inherited is set if the ledger was another server's.
	inherited bool
	// marker is the restore's marker, until its hold is stored.
	marker string

	stored cluster.Pages
	err    error
	retry  cluster.Backoff
}

func newLedgerState(stored cluster.Pages, lost bool, o Options) *ledgerState {
	ledger := stored.Ledger()
	m := &ledgerState{
		Ledger: cluster.Ledger{
			Holds:  map[string]plan.Reason{},
			Mounts: map[string][]string{},
			Once:   map[string]string{},
			Server: o.Server,
		},
		inherited: len(ledger.Resources) > 0 && ledger.Server != o.Server,
		vouched:   map[parse.Key]bool{},
		stored:    stored,
	}
	maps.Copy(m.Holds, ledger.Holds)
	maps.Copy(m.Once, ledger.Once)
	if !m.inherited {
		maps.Copy(m.Mounts, ledger.Mounts)
	}

	// On a first start, and whenever nothing is amiss, these holds hold nothing,
	// and the first plan drops them.
	var reason plan.Reason
	if _, err := os.Lstat(o.RestoredMarker); !errors.Is(err, fs.ErrNotExist) {
		reason, m.marker = plan.Restored, o.RestoredMarker
	} else if lost {
		reason = plan.RecordLost
	} else if m.inherited {
		reason = plan.OtherServer
	}
	if reason != "" {
		for _, dir := range append([]string{source.Bundled}, o.Dirs...) {
			m.Holds[dir] = reason
		}
	}
	return m
}

// inspect holds each directory that a scan gives reason to distrust.
func (m *ledgerState) inspect(before, now []source.Dir, live map[parse.Key]plan.Live) {
	m.suspicious = false
	for i, dir := range now {
		var previous *source.Dir
		if before != nil {
			previous = &before[i]
		}
		reason := plan.Suspect(previous, dir)
		if slices.ContainsFunc(m.Mounts[dir.Path], func(mount string) bool { return !source.IsMountPoint(mount) }) {
			reason = plan.DirUnmounted
		}
		if dir.Err == nil {
			m.Mounts[dir.Path] = dir.Mounts
		}
		if reason != "" {
			m.Holds[dir.Path], m.suspicious = reason, true
			maps.DeleteFunc(m.vouched, func(key parse.Key, _ bool) bool { return live[key].Origin.Dir == dir.Path })
		}
	}
	maps.DeleteFunc(m.Mounts, func(path string, mounts []string) bool {
		return len(mounts) == 0 || !slices.ContainsFunc(now, func(dir source.Dir) bool { return dir.Path == path })
	})
}

// vouch exempts what is declared now from the hold on its directory.
func (m *ledgerState) vouch(declared *plan.Declared) {
	for _, t := range declared.Targets {
		if m.Holds[t.Origin.Dir] != "" {
			m.vouched[t.Key] = true
		}
	}
}

// save brings the ledger up to date with a plan, and stores it if it changed. It
// returns when to try again after a failure. Applying goes on meanwhile: the
// manifest that repairs the cause may be among those waiting.
func (m *ledgerState) save(ctx context.Context, client *cluster.Client, tracker *cluster.Tracker, p plan.Plan) time.Time {
	m.Resources = tracker.Resources()
	if len(tracker.Unlisted()) == 0 {
		m.Holds = maps.Clone(p.Holds)
	} else {
		maps.Copy(m.Holds, p.Holds)
	}
	if len(m.Holds) == 0 && len(m.vouched) > 0 {
		m.vouched = map[parse.Key]bool{}
	}
	ledger := m.Ledger
	ledger.Holds, ledger.Mounts = maps.Clone(m.Holds), maps.Clone(m.Mounts)
	if len(ledger.Resources) == 0 {
		// With no objects there is nothing to protect, and nothing to write.
		ledger.Mounts, ledger.Server = nil, ""
	}

	if pages := m.stored.With(ledger); !pages.Equal(m.stored) {
		began := time.Now()
		if !m.retry.Due(began) {
			return m.retry.At
		}
		m.err = client.SaveLedger(ctx, m.stored, pages)
		if m.err != nil {
			m.retry.FailAfter(began, time.Now())
			return m.retry.At
		}
		m.stored = pages
	}
	m.err, m.retry = nil, cluster.Backoff{}
	if m.marker != "" {
		if err := hostfs.Remove(m.marker); err != nil {
			m.err = fmt.Errorf("pruning will be held after every start: %w", err)
		} else {
			m.marker = ""
		}
	}
	return time.Time{}
}

// forgetOnce drops the apply-once objects that have surely left, so that they
// are applied again if they come back. It returns how much more quiet that needs.
func (m *ledgerState) forgetOnce(in plan.Input) time.Duration {
	if len(m.Once) == 0 || m.suspicious || m.inherited || !in.Complete() {
		return 0
	}
	left := maps.Clone(m.Once)
	for _, t := range in.Targets {
		if t.Object.Once {
			delete(left, t.Key.String())
		}
	}
	// One that is held may have been edited, and keeps its entry until it goes.
	for key := range in.Live {
		if in.ByKey[key] == nil {
			delete(left, key.String())
		}
	}
	if len(left) > 0 && in.Quiet < plan.QuietPeriod {
		return plan.QuietPeriod - in.Quiet
	}
	for key := range left {
		delete(m.Once, key)
	}
	return 0
}
