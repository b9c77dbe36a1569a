package simulated

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Annotation on a pod chooses what becomes of it. It may change while the pod runs.
const Annotation = "lite.internal/simulate"

// An outcome is what a pod's containers appear to do.
type outcome string

// The values of Annotation.
const (
	ready    outcome = "ready"
	unready  outcome = "unready"
	complete outcome = "complete"
	fail     outcome = "fail"
)

// Outcomes that follow from something else.
const (
	crashing outcome = "(crashing)" // it ends, but must always restart
	killed   outcome = "(killed)"
	expired  outcome = "(expired)"
	misspelt outcome = "(misspelt)"
)

func outcomeOf(pod *corev1.Pod, now time.Time) outcome {
	restarts := pod.Spec.RestartPolicy == corev1.RestartPolicyAlways
	if pod.DeletionTimestamp != nil {
		// A server exits cleanly when told to; a task that is cut short has failed.
		if restarts {
			return complete
		}
		return killed
	}
	if deadline, ok := activeDeadline(pod); ok && !now.Before(deadline) {
		return expired
	}
	switch asked := outcome(pod.Annotations[Annotation]); asked {
	case ready, unready:
		return asked
	case complete, fail:
		if restarts {
			return crashing
		}
		return asked
	case "":
		if !restarts && isTask(pod) {
			return complete
		}
		return ready
	}
	return misspelt
}

// isTask reports whether something waits for the pod to end: a Job, or Helm for a hook.
func isTask(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return (owner != nil && owner.Kind == "Job") || pod.Annotations["helm.sh/hook"] != ""
}

func activeDeadline(pod *corev1.Pod) (time.Time, bool) {
	if pod.Spec.ActiveDeadlineSeconds == nil || pod.Status.StartTime == nil {
		return time.Time{}, false
	}
	return pod.Status.StartTime.Add(time.Duration(*pod.Spec.ActiveDeadlineSeconds) * time.Second), true
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func (o outcome) phase() corev1.PodPhase {
	switch o {
	case complete:
		return corev1.PodSucceeded
	case fail, killed, expired:
		return corev1.PodFailed
	case misspelt:
		return corev1.PodPending
	}
	return corev1.PodRunning
}
