package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/lite/lite/pkg/nodes"
)

func (c Cluster) nodes() (findings []Finding) {
	for _, node := range c.Nodes {
		f := Finding{Cause: NodeNotReady, Object: "Node/" + node.Name, since: node.CreationTimestamp.Time}
		switch ready := nodes.ReadyCondition(node); ready.Status {
		case corev1.ConditionTrue:
			continue
		case corev1.ConditionFalse:
			f.since = ready.LastTransitionTime.Time
			f.Message = fmt.Sprintf("the node %s is not ready (%s): run `lite status` there", node.Name, ready.Message)
		default:
			// Upstream has already waited for it.
			if ready.Status == corev1.ConditionUnknown {
				f.since = time.Time{}
			}
			f.Message = fmt.Sprintf("the node %s does not answer: check its power and its link, and run `lite status` there; "+
				"if it is gone for good, run `kubectl delete node %[1]s`", node.Name)
		}
		findings = append(findings, f)
	}
	return findings
}

func (c Cluster) claims() (findings []Finding) {
	for _, claim := range c.Claims {
		name := claim.Namespace + "/" + claim.Name
		f := Finding{Object: "PersistentVolumeClaim/" + name, since: claim.CreationTimestamp.Time}
		switch {
		case claim.DeletionTimestamp != nil:
			// Its pods get their own 30 s first.
			f.Cause, f.since = ClaimStuck, claim.DeletionTimestamp.Add(Grace)
			f.Message = "the claim " + name + " is stuck in deletion, and no new pod can use it: " + c.holdersOf(claim)
		case claim.Status.Phase == corev1.ClaimLost:
			f.Cause = ClaimLost
			f.Message = fmt.Sprintf("the claim %s has lost its volume %s: put that back, "+
				"or run `lite volumes replace %[1]s` for a new one, "+
				"which takes the old one's data if that is still on the node", name, claim.Spec.VolumeName)
		case c.Stranded[claim.Spec.VolumeName]:
			f.Cause = VolumeStranded
			f.Message = fmt.Sprintf("the volume of the claim %s is on a machine that has left the cluster: "+
				"run `lite volumes replace %[1]s` "+
				"for a new one, which is empty unless its node has the old one's directory", name)
		default:
			continue
		}
		findings = append(findings, f)
	}
	return findings
}

func (c Cluster) holdersOf(claim *corev1.PersistentVolumeClaim) string {
	var pods []string
	for _, pod := range c.Pods {
		if pod.Namespace == claim.Namespace && pod.Spec.NodeName != "" && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
		}) {
			pods = append(pods, pod.Name)
		}
	}
	slices.Sort(pods)
	if len(pods) == 0 {
		return "it waits for the finalizers " + strings.Join(claim.Finalizers, ", ") + ": mend their controller, or remove them"
	}
	return fmt.Sprintf("let it go with `kubectl -n %s delete pod %s`", claim.Namespace, strings.Join(pods, " "))
}

func (c Cluster) loadBalancers() (findings []Finding) {
	for _, service := range c.Services {
		if service.Spec.Type != corev1.ServiceTypeLoadBalancer || service.DeletionTimestamp != nil || c.isScaledToZero(service) {
			continue
		}
		name, since, endpoints, serves := service.Namespace+"/"+service.Name, service.CreationTimestamp.Time, 0, false
		for _, slice := range c.Slices {
			if slice.Namespace == service.Namespace && slice.Labels[discoveryv1.LabelServiceName] == service.Name {
				changed, _ := time.Parse(time.RFC3339, slice.Annotations[corev1.EndpointsLastChangeTriggerTime]) // it may have none
				since, endpoints = latest(since, changed), endpoints+len(slice.Endpoints)
				serves = serves || slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool {
					return *cmp.Or(e.Conditions.Ready, new(true))
				})
			}
		}
		why := "none of its pods is ready: mend those"
		if endpoints == 0 && !c.hasUnreadyPod(service) {
			why = "no running pod has the labels and the port that it asks for: compare its selector with `kubectl -n " +
				service.Namespace + " get pods --show-labels`"
		}
		if !serves {
			findings = append(findings, Finding{Cause: NoEndpoint, Object: "Service/" + name, since: since,
				Message: "the load balancer " + name + " has no endpoint, as " + why})
		}
	}
	return findings
}

// hasUnreadyPod reports whether a Service selects a pod that is not ready, which may not even be listed as an endpoint.
func (c Cluster) hasUnreadyPod(service *corev1.Service) bool {
	selector := labels.SelectorFromValidatedSet(service.Spec.Selector)
	return !selector.Empty() && slices.ContainsFunc(c.Pods, func(pod *corev1.Pod) bool {
		return pod.Namespace == service.Namespace && !hasEnded(pod) && selector.Matches(labels.Set(pod.Labels)) &&
			condition(pod, corev1.PodReady).Status != corev1.ConditionTrue
	})
}

// isScaledToZero reports whether a Service's workloads are all meant to have no pods.
func (c Cluster) isScaledToZero(service *corev1.Service) bool {
	var replicas []int32
	add := func(namespace string, template corev1.PodTemplateSpec, wanted *int32) {
		if selector := service.Spec.Selector; namespace == service.Namespace && len(selector) > 0 &&
			labels.SelectorFromValidatedSet(selector).Matches(labels.Set(template.Labels)) {
			replicas = append(replicas, *wanted)
		}
	}
	for _, d := range c.Deployments {
		add(d.Namespace, d.Spec.Template, d.Spec.Replicas)
	}
	for _, s := range c.StatefulSets {
		add(s.Namespace, s.Spec.Template, s.Spec.Replicas)
	}
	return len(replicas) > 0 && slices.Max(replicas) == 0
}
