// Package postmortem explains a cluster against which a command has failed.
package postmortem

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Unready returns a line for each pod that is not ready, each claim that cannot bind, each Job that has failed,
// and each workload whose pods were refused.
func Unready(ctx context.Context, client typed.CoreV1Interface) (lines []string, err error) {
	pods, err := client.Pods("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	events, err := listEvents(ctx, client)
	if err != nil {
		return nil, err
	}
	claims, err := client.PersistentVolumeClaims("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	// A later success, such as being scheduled, overrules a warning.
	latest := map[types.UID]corev1.Event{}
	for _, event := range events {
		latest[event.InvolvedObject.UID] = event
	}
	for _, pod := range pods.Items {
		if why := whyUnready(pod, latest[pod.UID]); why != "" {
			lines = append(lines, fmt.Sprintf("pod %s/%s: %s", pod.Namespace, pod.Name, why))
		}
	}
	for _, claim := range claims.Items {
		if event, ok := latest[claim.UID]; ok && claim.Status.Phase == corev1.ClaimPending && event.Reason != "WaitForFirstConsumer" {
			lines = append(lines, describe(event))
		}
	}
	for _, event := range latest {
		// A Job that gives up deletes the pods that could have said why.
		gaveUp := event.InvolvedObject.Kind == "Job" && (event.Reason == "BackoffLimitExceeded" || event.Reason == "DeadlineExceeded")
		if gaveUp || event.Reason == "FailedCreate" {
			lines = append(lines, describe(event))
		}
	}
	slices.Sort(lines)
	return lines, nil
}

// whyUnready is empty for a pod that is ready, has succeeded or is being deleted.
func whyUnready(pod corev1.Pod, latest corev1.Event) string {
	conditions := map[corev1.PodConditionType]corev1.PodCondition{}
	for _, c := range pod.Status.Conditions {
		conditions[c.Type] = c
	}
	ready, scheduled := conditions[corev1.PodReady], conditions[corev1.PodScheduled]
	switch {
	case ready.Status == corev1.ConditionTrue || pod.Status.Phase == corev1.PodSucceeded || pod.DeletionTimestamp != nil:
		return ""
	case scheduled.Status == corev1.ConditionFalse:
		return scheduled.Reason + ": " + scheduled.Message
	case pod.Status.Reason != "":
		return pod.Status.Reason + ": " + pod.Status.Message
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting, end := cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{}), c.LastTerminationState.Terminated
		switch ended := c.State.Terminated; {
		case waiting.Reason == "CrashLoopBackOff" && end != nil:
			return fmt.Sprintf("CrashLoopBackOff: container %s exits with %d (%s)", c.Name, end.ExitCode, end.Reason)
		case waiting.Message != "":
			return waiting.Reason + ": " + waiting.Message
		case ended != nil && ended.ExitCode != 0:
			return fmt.Sprintf("%s: container %s exited with %d", ended.Reason, c.Name, ended.ExitCode)
		}
	}
	switch {
	case latest.Type == corev1.EventTypeWarning && latest.Reason != "FailedScheduling":
		return latest.Reason + ": " + latest.Message
	case ready.Reason != "":
		return ready.Reason + ": " + ready.Message
	case pod.Spec.NodeName == "":
		return "Pending: it has not been scheduled"
	}
	return "Pending: the node " + pod.Spec.NodeName + " has not started it"
}

// listEvents returns the oldest first. Most have a time of whole seconds, within which they keep the order of their writing.
// A pod's warnings go last, as the scheduler's event may be written after the kubelet's.
func listEvents(ctx context.Context, client typed.CoreV1Interface) ([]corev1.Event, error) {
	list, err := client.Events("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	rank := func(event corev1.Event) int {
		if event.InvolvedObject.Kind == "Pod" && event.Type == corev1.EventTypeWarning {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(list.Items, func(a, b corev1.Event) int {
		written, _ := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion) // lite's are well formed
		return cmp.Or(lastSeen(a).Compare(lastSeen(b)), cmp.Compare(rank(a), rank(b)), written)
	})
	return list.Items, nil
}

func lastSeen(event corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Truncate(time.Second)
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time).Truncate(time.Second)
}

func describe(event corev1.Event) string {
	return fmt.Sprintf("%s: %s: %s", subject(event), event.Reason, event.Message)
}

func subject(event corev1.Event) string {
	object := event.InvolvedObject
	return strings.ToLower(object.Kind) + " " + strings.TrimPrefix(object.Namespace+"/"+object.Name, "/")
}
