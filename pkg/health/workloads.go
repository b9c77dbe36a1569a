package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lite/lite/pkg/nodes"
)

// workload is something that should have pods which serve.
type workload struct {
	kind, namespace, name string
}

func (w workload) String() string { return w.kind + "/" + w.namespace + "/" + w.name }

// workloadOf goes by names, so that no ReplicaSet needs to be read.
func workloadOf(pod *corev1.Pod) workload {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return workload{"Pod", pod.Namespace, pod.Name}
	}
	if name, found := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); found &&
		owner.Kind == "ReplicaSet" {
		return workload{"Deployment", pod.Namespace, name}
	}
	return workload{owner.Kind, pod.Namespace, owner.Name}
}

// serves reports whether a pod is ready. The pods of a node that is silent keep their last word for a while.
func serves(pod *corev1.Pod, node *corev1.Node, local Runtime) bool {
	return !local.contradicts(pod) && pod.Status.Phase == corev1.PodRunning &&
		condition(pod, corev1.PodReady).Status == corev1.ConditionTrue &&
		nodes.IsReady(node)
}

// demand is a workload's wish for pods.
type demand struct {
	since time.Time
	// certain means that since is when it lost its last pod, however often pods have been replaced.
	certain bool
	// refusal is why its pods are not made, if it says.
	refusal string
}

func (c Cluster) demands() map[workload]demand {
	all := map[workload]demand{}
	add := func(kind string, meta metav1.ObjectMeta, replicas int32, d demand) {
		d.since = latest(d.since, meta.CreationTimestamp.Time)
		if replicas > 0 && meta.DeletionTimestamp == nil {
			all[workload{kind, meta.Namespace, meta.Name}] = d
		}
	}
	for _, deployment := range c.Deployments {
		var d demand
		for _, condition := range deployment.Status.Conditions {
			switch condition.Type {
			case appsv1.DeploymentAvailable:
				d.since, d.certain = condition.LastTransitionTime.Time, condition.Status == corev1.ConditionFalse
			case appsv1.DeploymentReplicaFailure:
				d.refusal = " (" + brief(condition.Message) + ")"
			}
		}
		add("Deployment", deployment.ObjectMeta, *deployment.Spec.Replicas, d)
	}
	for _, set := range c.StatefulSets {
		add("StatefulSet", set.ObjectMeta, *set.Spec.Replicas, demand{})
	}
	for _, set := range c.DaemonSets {
		add("DaemonSet", set.ObjectMeta, set.Status.DesiredNumberScheduled, demand{})
	}
	for _, pod := range c.Pods {
		if w := workloadOf(pod); w.kind == "Pod" && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
			add(w.kind, pod.ObjectMeta, 1, demand{})
		}
	}
	return all
}

func (c Cluster) workloads(now time.Time) (findings []Finding) {
	byName := make(map[string]*corev1.Node, len(c.Nodes))
	for _, node := range c.Nodes {
		byName[node.Name] = node
	}
	pods := map[workload][]*corev1.Pod{}
	for _, pod := range c.Pods {
		pods[workloadOf(pod)] = append(pods[workloadOf(pod)], pod)
	}
	for w, d := range c.demands() {
		if !slices.ContainsFunc(pods[w], func(pod *corev1.Pod) bool { return serves(pod, byName[pod.Spec.NodeName], c.Local) }) {
			findings = append(findings, c.unavailable(w, d, pods[w], byName, now))
		}
	}
	for _, pod := range c.Pods {
		if pod.DeletionTimestamp != nil || hasEnded(pod) || !isTroubled(pod) {
			continue
		}
		if d, name := diagnose(pod, c.Local, now), pod.Namespace+"/"+pod.Name; d.cause != "" {
			findings = append(findings, Finding{
				Cause: d.cause, Object: "Pod/" + name, Message: "the pod " + name + " " + d.text,
				since: d.since, coveredBy: workloadOf(pod).String(),
			})
		}
	}
	return findings
}

func isTroubled(pod *corev1.Pod) bool {
	return slices.ContainsFunc(containersOf(pod), func(c corev1.ContainerStatus) bool {
		return c.State.Waiting != nil || c.RestartCount > 0
	})
}

func (c Cluster) unavailable(w workload, d demand, pods []*corev1.Pod, byName map[string]*corev1.Node, now time.Time) Finding {
	f := Finding{Cause: WorkloadUnavailable, Object: w.String(), since: d.since}
	why := fmt.Sprintf("none has been made%s: see `kubectl -n %s describe %s %s`", d.refusal, w.namespace, strings.ToLower(w.kind), w.name)
	// The newest pod that is still wanted speaks for all.
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for _, pod := range pods {
		state := diagnose(pod, c.Local, now)
		if node := byName[pod.Spec.NodeName]; pod.Spec.NodeName != "" && !nodes.IsReady(node) {
			state.text = "is on the node " + pod.Spec.NodeName + ", which is not ready: mend that"
		} else if c.Local.contradicts(pod) {
			state.text, state.since = "has no running container, whatever its status says: see lite's log",
				latest(state.since, c.Local.Started)
		}
		why = pod.Name + " " + state.text
		if !d.certain {
			f.since = latest(f.since, state.since)
		}
		if w.kind == "Pod" {
			f.Message = "the pod " + pod.Namespace + "/" + why
			return f
		}
	}
	f.Message = fmt.Sprintf("the %s %s/%s has no available pod, as %s", w.kind, w.namespace, w.name, why)
	return f
}

func rank(pod *corev1.Pod) int {
	if pod.DeletionTimestamp != nil || hasEnded(pod) {
		return 0
	}
	return 1
}
