package sources

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	appslisters "k8s.io/client-go/listers/apps/v1"
	batchlisters "k8s.io/client-go/listers/batch/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/status"
)

// Health maps objects and files to how they are.
type Health map[string]Condition

// Condition has no Fault if it is healthy.
type Condition struct {
	Fault    string
	Restarts int32
	// Down means that it has a fault, and no pod that is ready.
	Down bool
}

// Owner tells the objects of one source: those of its directory, and of its charts' releases.
type Owner struct {
	Dir    string
	Charts []status.Chart
}

// owns leaves out what a person has paused.
func (o Owner) owns(object metav1.Object) bool {
	marks := object.GetAnnotations()
	if paused, set := object.GetLabels()[parse.LabelPaused]; set && paused != "false" || object.GetDeletionTimestamp() != nil ||
		metav1.GetControllerOfNoCopy(object) != nil {
		return false
	}
	return o.Dir != "" && marks[parse.AnnotationDirectory] == o.Dir || slices.ContainsFunc(o.Charts, func(c status.Chart) bool {
		return marks[chart.AnnotationRelease] == c.Name && marks[chart.AnnotationTarget] == c.Target
	})
}

// Workloads reads the cluster's workloads from the leader's caches.
type Workloads struct {
	client       kubernetes.Interface
	nodes        corelisters.NodeLister
	pods         corelisters.PodLister
	deployments  appslisters.DeploymentLister
	statefulSets appslisters.StatefulSetLister
	daemonSets   appslisters.DaemonSetLister
	jobs         batchlisters.JobLister
	log          *slog.Logger
}

// NewWorkloads asks caches for informers, which the caller starts.
func NewWorkloads(client kubernetes.Interface, caches informers.SharedInformerFactory, log *slog.Logger) Workloads {
	core, apps := caches.Core().V1(), caches.Apps().V1()
	return Workloads{
		client, core.Nodes().Lister(), core.Pods().Lister(), apps.Deployments().Lister(), apps.StatefulSets().Lister(),
		apps.DaemonSets().Lister(), caches.Batch().V1().Jobs().Lister(), log,
	}
}

func owned[T metav1.Object](o Owner, list func(labels.Selector) ([]T, error)) []T {
	all, _ := list(labels.Everything()) // a cache does not fail
	return slices.DeleteFunc(all, func(object T) bool { return !o.owns(object) })
}

// Health is empty on a cluster with no node, where no pod is meant to run.
func (w Workloads) Health(o Owner) Health {
	h := Health{}
	if nodes, _ := w.nodes.List(labels.Everything()); len(nodes) == 0 {
		return h
	}
	add := func(kind string, object metav1.Object, pods []*corev1.Pod, fault string) {
		c := Condition{Fault: fault, Down: fault != "" && !slices.ContainsFunc(pods, podutil.IsPodReady)}
		for _, pod := range pods {
			for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
				c.Restarts += container.RestartCount
				if why := trouble(container); why != "" && c.Fault == fault && fault != "" {
					c.Fault += fmt.Sprintf(", as the container %s of %s %s", container.Name, pod.Name, why)
				}
			}
		}
		h[kind+" "+object.GetNamespace()+"/"+object.GetName()] = c
	}
	for _, d := range owned(o, w.deployments.List) {
		add("Deployment", d, w.podsOf(d, d.Spec.Selector), deploymentFault(d))
	}
	for _, s := range owned(o, w.statefulSets.List) {
		add("StatefulSet", s, w.podsOf(s, s.Spec.Selector), statefulSetFault(s))
	}
	for _, d := range owned(o, w.daemonSets.List) {
		add("DaemonSet", d, w.podsOf(d, d.Spec.Selector), daemonSetFault(d))
	}
	for _, job := range owned(o, w.jobs.List) {
		add("Job", job, nil, jobFault(job))
	}
	for _, pod := range owned(o, w.pods.List) {
		fault := ""
		if pod.Status.Phase != corev1.PodSucceeded && !podutil.IsPodReady(pod) {
			fault = "it is not ready"
		}
		add("Pod", pod, []*corev1.Pod{pod}, fault)
	}
	return h
}

func (w Workloads) podsOf(object metav1.Object, selector *metav1.LabelSelector) []*corev1.Pod {
	matches, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return nil
	}
	pods, _ := w.pods.Pods(object.GetNamespace()).List(matches)
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}

func trouble(c corev1.ContainerStatus) string {
	switch ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); {
	case c.Ready:
	case ended != nil && (ended.ExitCode != 0 || c.RestartCount > 0):
		return fmt.Sprintf("has ended with code %d (%s)", ended.ExitCode, ended.Reason)
	case c.State.Waiting != nil && c.State.Waiting.Reason != "PodInitializing":
		return "is in " + c.State.Waiting.Reason
	}
	return ""
}

// rolloutFault follows `kubectl rollout status`.
func rolloutFault(observed bool, want, updated, available, old int32) string {
	switch {
	case !observed:
		return "its rollout has not begun"
	case updated < want || old > 0:
		return "its new pods have not replaced the old"
	case available < want:
		return fmt.Sprintf("%d of %d pods are available", available, want)
	}
	return ""
}

func deploymentFault(d *appsv1.Deployment) string {
	if d.Spec.Paused {
		return ""
	}
	s := d.Status
	return rolloutFault(s.ObservedGeneration >= d.Generation, *d.Spec.Replicas, s.UpdatedReplicas, s.AvailableReplicas,
		s.Replicas-s.UpdatedReplicas)
}

// rollsAll is false if a person decides which pods get a new template.
func rollsAll(set *appsv1.StatefulSet) bool {
	rolling := set.Spec.UpdateStrategy.RollingUpdate
	return set.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType &&
		(rolling == nil || rolling.Partition == nil || *rolling.Partition == 0)
}

func statefulSetFault(set *appsv1.StatefulSet) string {
	s := set.Status
	if !rollsAll(set) {
		s.UpdatedReplicas = *set.Spec.Replicas
	}
	return rolloutFault(s.ObservedGeneration >= set.Generation, *set.Spec.Replicas, s.UpdatedReplicas, s.AvailableReplicas, 0)
}

func daemonSetFault(set *appsv1.DaemonSet) string {
	s := set.Status
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		s.UpdatedNumberScheduled = s.DesiredNumberScheduled
	}
	return rolloutFault(s.ObservedGeneration >= set.Generation, s.DesiredNumberScheduled, s.UpdatedNumberScheduled, s.NumberAvailable, 0)
}

// jobFault lets a Job run as long as it needs, unless all its tries so far have failed.
func jobFault(job *batchv1.Job) string {
	if slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Type == batchv1.JobFailed && c.Status == corev1.ConditionTrue
	}) || job.Status.Failed > 0 && job.Status.Succeeded == 0 {
		return "it has failed"
	}
	return ""
}

// Unstick deletes the pods of StatefulSets that are neither ready nor of the current template. Kubernetes waits for ever
// for such a pod, so no later template would reach it.
func (w Workloads) Unstick(ctx context.Context, o Owner) {
	for _, set := range owned(o, w.statefulSets.List) {
		if !rollsAll(set) || set.Status.ObservedGeneration < set.Generation {
			continue
		}
		for _, pod := range w.podsOf(set, set.Spec.Selector) {
			if !metav1.IsControlledBy(pod, set) || podutil.IsPodReady(pod) || pod.DeletionTimestamp != nil ||
				pod.Labels[appsv1.ControllerRevisionHashLabelKey] == set.Status.UpdateRevision {
				continue
			}
			only := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
			if w.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, only) == nil {
				w.log.Info("deleted a pod that held up the rollout of its StatefulSet", "pod", pod.Namespace+"/"+pod.Name)
			}
		}
	}
}

// RetainClaims keeps the StatefulSets that are about to go from taking their claims along. stays may be nil.
func (w Workloads) RetainClaims(ctx context.Context, o Owner, stays func(parse.Key) bool) {
	const retain = `{"spec":{"persistentVolumeClaimRetentionPolicy":{"whenDeleted":"Retain"}}}`
	for _, set := range owned(o, w.statefulSets.List) {
		key := parse.Key{Kind: parse.Kind{Group: appsv1.GroupName, Kind: "StatefulSet"}, Namespace: set.Namespace, Name: set.Name}
		if len(set.Spec.VolumeClaimTemplates) == 0 || stays != nil && stays(key) {
			continue
		}
		// The cache may be behind, and a patch that changes nothing writes nothing.
		sets := w.client.AppsV1().StatefulSets(set.Namespace)
		_, err := sets.Patch(ctx, set.Name, types.MergePatchType, []byte(retain), metav1.PatchOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			w.log.Warn("cannot keep a StatefulSet from deleting its claims", "name", set.Namespace+"/"+set.Name, "err", err)
		}
	}
}
