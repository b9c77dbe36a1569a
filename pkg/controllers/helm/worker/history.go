package worker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"

	"github.com/lite/lite/pkg/manifest/chart"
)

// history is the revisions of a release, the newest first.
type history []*release.Release

func (w *worker) history() (history, error) {
	stored, err := w.config.Releases.History(w.Name)
	if err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, fmt.Errorf("reading the release: %w", err)
	}
	var all history
	for _, revision := range stored {
		all = append(all, revision.(*release.Release))
	}
	slices.SortFunc(all, func(a, b *release.Release) int { return cmp.Compare(b.Version, a.Version) })
	return all, nil
}

// last is nil if there is no release, or only the record of one that was uninstalled.
func (h history) last() *release.Release {
	if len(h) == 0 || h[0].Info.Status == common.StatusUninstalled {
		return nil
	}
	return h[0]
}

// good returns the newest revision that succeeded, if any. A kill can leave that one superseded, with no successor.
func (h history) good() *release.Release {
	if h.last() == nil {
		return nil
	}
	for _, status := range []common.Status{common.StatusDeployed, common.StatusSuperseded} {
		if i := slices.IndexFunc(h, func(r *release.Release) bool { return r.Info.Status == status && r.Info.Deleted.IsZero() }); i >= 0 {
			return h[i]
		}
	}
	return nil
}

// failed returns the revisions since the last good one. A rollback that fails too leaves the one before it marked superseded.
func (h history) failed() history {
	if good := h.good(); good != nil {
		return h[:slices.Index(h, good)]
	}
	return slices.DeleteFunc(slices.Clone(h), func(r *release.Release) bool { return r.Info.Status != common.StatusFailed })
}

// checkOwner refuses a release that this HelmChart has not made.
func (w *worker) checkOwner(h history) error {
	switch last := h.last(); {
	case last == nil || last.Labels[chart.LabelOwner] == w.Owner:
		return nil
	case last.Labels[chart.LabelOwner] != "":
		return fmt.Errorf("the release %s in %s belongs to a HelmChart in another namespace: remove or rename one", w.Name, w.Namespace)
	case !w.Spec.TakeOwnership:
		return fmt.Errorf("a release %s that lite did not install is in %s: rename this one, `helm uninstall` that one, "+
			"or take it over with a HelmChart that has takeOwnership: true", w.Name, w.Namespace)
	}
	return nil
}

// describe puts the release that serves into the result.
func (w *worker) describe() {
	h, _ := w.history() // the job's own error matters more
	if good := h.good(); good != nil && good.Chart != nil && good.Chart.Metadata != nil && good.Labels[chart.LabelOwner] == w.Owner {
		w.result.Chart, w.result.Version, w.result.Revision = good.Chart.Name(), good.Chart.Metadata.Version, good.Version
	}
}
