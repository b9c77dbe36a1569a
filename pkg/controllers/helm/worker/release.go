package worker

import (
	"cmp"
	"fmt"
	"strings"

	"helm.sh/helm/v4/pkg/action"
	chartcommon "helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"

	"github.com/lite/lite/pkg/controllers/helm/job"
	"github.com/lite/lite/pkg/manifest/chart"
)

// apply brings the release to the job's inputs, or else back to its last good revision.
func (w *worker) apply() error {
	h, err := w.history()
	if err != nil {
		return err
	}
	if err := w.checkOwner(h); err != nil {
		return err
	}
	last := h.last()
	if last != nil && (last.Info.Status.IsPending() || last.Info.Status == common.StatusUninstalling) {
		// Only one job at a time works on a release, so the one that began this has died.
		last.SetStatus(common.StatusFailed, "Interrupted")
		if err := w.config.Releases.Update(last); err != nil {
			return err
		}
	}
	values, err := w.values()
	if err == nil && w.isCurrent(last, values) {
		if err := w.repair(last); err != nil || last.Labels[chart.LabelInputs] == w.Inputs {
			return err
		}
		// Only the spelling of the inputs has changed.
		last.Labels[chart.LabelInputs], last.Labels[chart.LabelSource] = w.Inputs, w.Source
		return w.config.Releases.Update(last)
	}
	var made *release.Release
	if err == nil {
		made, err = w.deploy(h, values, action.DryRunNone)
	}
	if err != nil {
		return w.recover(h, err)
	}
	w.result.Touched = true
	for _, earlier := range h.failed() {
		w.deleteLeftovers(earlier, made)
	}
	return nil
}

func (w *worker) isCurrent(last *release.Release, values chartcommon.Values) bool {
	if last == nil || last.Info.Status != common.StatusDeployed || !sameValues(last.Config, values) {
		return false
	}
	if last.Labels[chart.LabelSource] == chart.Imported {
		// k3s has installed it from this very HelmChart, and the device may have no way to the repository.
		version := strings.TrimPrefix(w.Spec.Version, "v")
		isExact := version != "" && !strings.ContainsAny(version, "^~<>=*xX ") && strings.Count(version, ".") >= 2
		return w.Path == "" && (!isExact || version == strings.TrimPrefix(last.Chart.Metadata.Version, "v"))
	}
	return last.Labels[chart.LabelSource] == w.Source
}

func (w *worker) forcesConflicts() bool {
	return w.Spec.ForceConflicts == nil || *w.Spec.ForceConflicts
}

// deploy upgrades a release that has ever worked, and installs any other. Like k3s, it waits for hooks and not for pods.
func (w *worker) deploy(h history, values chartcommon.Values, dryRun action.DryRunStrategy) (*release.Release, error) {
	loaded, err := w.load()
	if err != nil {
		return nil, err
	}
	labels := map[string]string{chart.LabelOwner: w.Owner, chart.LabelInputs: w.Inputs, chart.LabelSource: w.Source}
	// A schema can refer to any file of the host, so a confined user's is not used.
	// The server validates what it is sent, and need not build its OpenAPI documents only to say so.
	if good := h.good(); good != nil {
		u := action.NewUpgrade(w.config)
		u.Namespace, u.Labels, u.Timeout, u.WaitStrategy = w.Namespace, labels, w.Timeout, kube.HookOnlyStrategy
		u.DryRunStrategy, u.TakeOwnership, u.SkipSchemaValidation = dryRun, w.Spec.TakeOwnership, w.Confined
		u.ResetValues, u.MaxHistory, u.ServerSideApply = true, maxHistory, cmp.Or(w.Spec.ServerSide, "auto")
		serverSide := u.ServerSideApply == "true" || u.ServerSideApply == "auto" && isServerSide(h.last())
		u.ForceConflicts, u.DisableOpenAPIValidation = serverSide && w.forcesConflicts(), true
		made, err := u.Run(w.Name, loaded, values)
		deployed, _ := made.(*release.Release)
		return deployed, err
	}
	i := action.NewInstall(w.config)
	i.Namespace, i.Labels, i.Timeout, i.WaitStrategy = w.Namespace, labels, w.Timeout, kube.HookOnlyStrategy
	i.DryRunStrategy, i.TakeOwnership, i.SkipSchemaValidation = dryRun, w.Spec.TakeOwnership, w.Confined
	i.ReleaseName, i.Replace, i.CreateNamespace, i.ServerSideApply = w.Name, true, w.Spec.CreateNamespace, w.Spec.ServerSide != "false"
	i.ForceConflicts, i.DisableOpenAPIValidation = i.ServerSideApply && w.forcesConflicts(), true
	if w.Action == job.Render || dryRun != action.DryRunNone && len(loaded.CRDObjects()) > 0 {
		// The server would refuse the objects whose CRDs come with the chart.
		i.DryRunStrategy, i.IncludeCRDs = action.DryRunClient, true
		i.KubeVersion, err = chartcommon.ParseKubeVersion(w.KubeVersion)
		if err != nil {
			return nil, err
		}
	}
	made, err := i.Run(loaded, values)
	if err != nil && strings.HasSuffix(err.Error(), fmt.Sprintf("namespaces %q not found", w.Namespace)) {
		return nil, fmt.Errorf("the namespace %s does not exist: add it to a manifest, or set createNamespace: true", w.Namespace)
	}
	deployed, _ := made.(*release.Release)
	return deployed, err
}

func isServerSide(r *release.Release) bool {
	return r.ApplyMethod == string(release.ApplyMethodServerSideApply)
}

// recover rolls back if a revision has failed half way, in this job or an earlier one. It returns the job's error.
func (w *worker) recover(before history, cause error) error {
	h, err := w.history()
	if err != nil || h.last() == nil {
		return cause
	}
	w.result.Touched = len(before) == 0 || h[0].Version != before[0].Version
	good := h.good()
	if good == nil || good == h.last() || w.Spec.FailurePolicy == "abort" {
		return cause
	}
	r := action.NewRollback(w.config)
	r.Version, r.Timeout, r.WaitStrategy, r.ForceConflicts = good.Version, w.Timeout, kube.HookOnlyStrategy, isServerSide(good)
	r.MaxHistory = maxHistory
	if err := r.Run(w.Name); err != nil {
		return fmt.Errorf("%w; going back to the last good release failed too: %w", cause, err)
	}
	return fmt.Errorf("%w; the last good release is back", cause)
}

// uninstall leaves a release alone that is not this HelmChart's.
func (w *worker) uninstall() error {
	h, err := w.history()
	if err != nil || len(h) == 0 || h[0].Labels[chart.LabelOwner] != w.Owner {
		return err
	}
	u := action.NewUninstall(w.config)
	u.Timeout, u.WaitStrategy, u.IgnoreNotFound, u.DeletionPropagation = w.Timeout, kube.HookOnlyStrategy, true, "background"
	if good := h.good(); good != nil && good != h[0] && h[0].Info.Status != common.StatusUninstalling {
		// Helm removes only the objects of the last revision.
		w.deleteLeftovers(good, h[0])
	}
	_, err = u.Run(w.Name)
	return err
}

// preview gives the manifests of the release as it is, and as it would be.
func (w *worker) preview() (err error) {
	var h history
	if w.Action == job.Preview {
		h, err = w.history()
		if err != nil {
			return err
		}
	}
	values, err := w.values()
	if err := cmp.Or(err, w.checkOwner(h)); err != nil || w.isCurrent(h.last(), values) {
		return err
	}
	made, err := w.deploy(h, values, action.DryRunServer)
	if err != nil {
		return err
	}
	w.result.After = made.Manifest
	if good := h.good(); good != nil {
		w.result.Before = good.Manifest
	}
	return nil
}
