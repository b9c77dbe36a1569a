package helm

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/lite/lite/pkg/controllers/helm/job"
	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/status"
)

const (
	// A folder must be unchanged for this long, as half of one is a valid chart. An upgrade deletes, so it waits as pruning does.
	quietInstall = 2 * time.Second
	quietUpgrade = 5 * time.Second
	// foreignPatience is how long someone's own helm command may keep the release pending.
	foreignPatience = 15 * time.Minute
	// recheck is the pause after a failure that is not Helm's.
	recheck = 10 * time.Second
)

// pass is one look at one HelmChart.
type pass struct {
	*Controller
	name  cache.ObjectName
	hc    *chart.HelmChart
	state state
	// stored is the status that the object has.
	stored chart.Status
}

func (c *Controller) sync(ctx context.Context, name cache.ObjectName) {
	c.mu.Lock()
	p := &pass{Controller: c, name: name, state: c.states[name]}
	p.state.incomplete = p.state.incomplete || c.lost[name]
	delete(c.changed, name)
	delete(c.lost, name)
	c.mu.Unlock()
	object, err := c.objects.Resource(chart.Resource).Namespace(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if err == nil {
		p.hc, err = convert[chart.HelmChart](object)
	}
	if apierrors.IsNotFound(err) {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.states, name)
		return
	} else if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.lost[name] = p.state.incomplete
		c.queue.AddAfter(name, recheck)
		return
	}
	hc, s := p.hc, &p.state
	p.stored, hc.Status.Conditions = hc.Status, slices.Clone(hc.Status.Conditions)
	s.Namespace, s.Name, s.Target, s.read = hc.Namespace, hc.Name, hc.Target(), nil
	s.File = filepath.Join(hc.Annotations[parse.AnnotationDirectory], hc.Annotations[parse.AnnotationFile])
	p.remember()
	switch err := p.run(ctx); {
	case ctx.Err() != nil:
	case apierrors.IsConflict(err):
		c.queue.Add(name)
	case err != nil:
		p.fail(ctx, err.Error())
		c.queue.AddAfter(name, recheck)
	}
	s.read = append(s.read, "") // not nil
	p.remember()
}

func (p *pass) remember() {
	p.state.Chart.Chart, p.state.Version, p.state.Revision = p.hc.Status.Chart, p.hc.Status.Version, p.hc.Status.Revision
	p.mu.Lock()
	defer p.mu.Unlock()
	p.states[p.name] = p.state
}

func (p *pass) run(ctx context.Context) error {
	hc := p.hc
	_, unmanaged := hc.Annotations[chart.AnnotationUnmanaged]
	switch paused, isLabelled := hc.Labels[parse.LabelPaused]; {
	case hc.DeletionTimestamp != nil && unmanaged:
		return p.setFinalizer(ctx, false)
	case hc.DeletionTimestamp != nil:
		return p.uninstall(ctx)
	case unmanaged:
		p.show(ctx, status.ChartUnmanaged, "it is annotated "+chart.AnnotationUnmanaged)
		return nil
	case isLabelled && paused != "false":
		p.show(ctx, status.ChartPaused, "the release is left alone until the label "+parse.LabelPaused+" is removed")
		return nil
	}
	return p.apply(ctx)
}

// inputs also returns the way to the API with the rights that the chart has.
func (p *pass) inputs(ctx context.Context) (*inputs, *rest.Config, error) {
	config, err := getConfig(ctx, p.objects, p.hc)
	if err != nil {
		return nil, nil, err
	}
	by, err := rightsFor(p.hc, config)
	if err != nil {
		return nil, nil, err
	}
	api, err := actAs(p.Admin, by)
	if err != nil {
		return nil, nil, err
	}
	client, err := kubernetes.NewForConfig(api)
	in := &inputs{chart: p.hc, config: config, confined: by != chart.Administrator, client: client, static: p.Static}
	in.keepsData = p.KeepsData != nil && p.KeepsData(p.hc.Annotations[parse.AnnotationDirectory])
	return in, api, err
}

func (p *pass) apply(ctx context.Context) error {
	in, api, err := p.inputs(ctx)
	if err != nil {
		return err
	}
	defer func() { p.state.read, p.state.polled, p.state.stamp = in.read, in.polled, in.stamp }()
	j, err := in.job(ctx, job.Apply)
	if err != nil {
		return err
	}
	last, untrusted, err := p.lastRevision(ctx)
	if err != nil {
		return err
	}
	isOwn := last[chart.LabelOwner] == j.Owner
	if untrusted && !in.confined && (isOwn || j.Spec.TakeOwnership) {
		return chart.ErrUntrusted(j.Namespace, j.Name, j.Spec)
	}
	// A repair that a restart has cut short is known only by the HelmChart's own status.
	whole := !p.state.incomplete && meta.IsStatusConditionTrue(p.stored.Conditions, "Ready")
	if whole && isOwn && last["status"] == "deployed" && last[chart.LabelInputs] == j.Inputs &&
		last["version"] == strconv.Itoa(p.hc.Status.Revision) {
		p.succeed(ctx)
		return nil
	}
	if wait, why := p.patience(j, last); wait > 0 {
		p.show(ctx, status.ChartPending, why)
		p.queue.AddAfter(p.name, wait)
		return nil
	}
	j.Access, err = in.access(ctx)
	if err != nil {
		return err
	}
	if err := p.setFinalizer(ctx, true); err != nil {
		return err
	}
	result, ran := p.attempt(ctx, j, api, digest(j, api.Impersonate, last != nil && !isOwn), "Helm is at work")
	if ran && result.Error == "" {
		if result.Touched {
			p.announce(corev1.EventTypeNormal, "Deployed",
				fmt.Sprintf("deployed %s %s as revision %d", result.Chart, result.Version, result.Revision))
		}
		p.succeed(ctx)
	}
	return nil
}

// patience says how long a job that is needed must still wait, and why.
func (p *pass) patience(j job.Job, last labels.Set) (time.Duration, string) {
	s := &p.state
	// Only at the start, or after a job of ours has died, can an unfinished revision be ours.
	unfinished := strings.HasPrefix(last["status"], "pending") || last["status"] == "uninstalling"
	if unfinished && (s.State == status.ChartDeployed || !s.foreignAt.IsZero()) {
		s.foreignAt = cmp.Or(s.foreignAt, time.Now())
		if left := foreignPatience - time.Since(s.foreignAt); left > 0 {
			return left, "someone's own helm command is changing the release"
		}
	}
	s.foreignAt = time.Time{}
	if j.Path == "" || strings.HasSuffix(j.Path, chart.ArchiveSuffix) || last[chart.LabelSource] == j.Source {
		return 0, ""
	}
	if s.source != j.Source {
		s.source, s.sourceAt = j.Source, time.Now()
	}
	quiet := quietUpgrade
	if last == nil {
		quiet = quietInstall
	}
	return quiet - time.Since(s.sourceAt), "the folder has just changed, and may still be being copied"
}

// attempt runs a job, unless the same one has failed and is not due again.
func (p *pass) attempt(ctx context.Context, j job.Job, api *rest.Config, id, doing string) (result job.Result, ran bool) {
	s := &p.state
	switch {
	case s.attempt != id:
		s.attempt, s.failures = id, 0
		p.show(ctx, status.ChartPending, doing)
	case s.retryAt.IsZero() || time.Now().Before(s.retryAt):
		p.fail(ctx, s.failure)
		if !s.retryAt.IsZero() {
			p.queue.AddAfter(p.name, time.Until(s.retryAt))
		}
		return result, false
	}
	p.countJobs(1)
	result = job.Run(ctx, j, api)
	p.countJobs(-1)
	if ctx.Err() != nil {
		return result, false
	}
	if result.Revision > 0 {
		p.hc.Status.Chart, p.hc.Status.Version, p.hc.Status.Revision = result.Chart, result.Version, result.Revision
	}
	if len(result.Kept) > 0 {
		p.announce(corev1.EventTypeNormal, "Kept", "kept, as deleting them may take data along: "+strings.Join(result.Kept, ", "))
	}
	if len(result.Repaired) > 0 {
		p.announce(corev1.EventTypeNormal, "Repaired", "put back what had been deleted: "+strings.Join(result.Repaired, ", "))
	}
	if result.Error == "" {
		return result, true
	}
	s.failures++
	s.failure, s.retryAt = result.Error, time.Time{}
	if pause, again := backoff(j, result, s.failures); again {
		s.retryAt = time.Now().Add(pause)
		p.queue.AddAfter(p.name, pause)
	} else {
		s.failure += "; it is not tried again until it changes"
	}
	p.fail(ctx, s.failure)
	return result, true
}

// backoff is long after an upgrade that was rolled back, as each attempt may restart pods.
func backoff(j job.Job, result job.Result, failures int) (pause time.Duration, again bool) {
	first, most := 2*time.Second, 5*time.Minute
	if result.Touched && result.Revision > 0 {
		first, most = time.Minute, 6*time.Hour
	}
	spent := j.Spec.BackOffLimit != nil && failures > *j.Spec.BackOffLimit || result.Touched && j.Spec.FailurePolicy == "abort"
	return min(first<<min(failures-1, 10), most), !spent
}

func (p *pass) uninstall(ctx context.Context) error {
	if !slices.Contains(p.hc.Finalizers, chart.Finalizer) {
		return nil
	}
	last, untrusted, err := p.lastRevision(ctx)
	if err != nil {
		return err
	}
	if last[chart.LabelOwner] == p.hc.Owner() {
		// The release's hooks were made with the values of the HelmChartConfig too.
		in, api, err := p.inputs(ctx)
		if err != nil {
			return err
		}
		if untrusted && !in.confined {
			return chart.ErrUntrusted(p.hc.Target(), p.hc.Name, p.hc.Spec)
		}
		if result, ran := p.attempt(ctx, in.base(job.Uninstall), api, "uninstall", "it is being uninstalled"); !ran || result.Error != "" {
			return nil
		}
		p.announce(corev1.EventTypeNormal, "Uninstalled", "uninstalled the release from "+p.hc.Target())
	}
	return p.setFinalizer(ctx, false)
}

// lastRevision returns the labels of the release's newest revision, or nil. untrusted is set if any revision is.
func (p *pass) lastRevision(ctx context.Context) (last labels.Set, untrusted bool, err error) {
	resource := corev1.SchemeGroupVersion.WithResource(p.hc.Spec.Records())
	if chart.CheckName(p.hc.Name) != nil {
		return nil, false, nil
	}
	selector := labels.Set{"owner": "helm", "name": p.hc.Name}.String()
	list, err := p.metadata.Resource(resource).Namespace(p.hc.Target()).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, false, fmt.Errorf("reading the release: %w", err)
	}
	newest := 0
	for _, item := range list.Items {
		untrusted = untrusted || item.Labels[chart.LabelUntrusted] != ""
		if version, _ := strconv.Atoi(item.Labels["version"]); version > newest {
			newest, last = version, item.Labels
		}
	}
	return last, untrusted, nil
}
