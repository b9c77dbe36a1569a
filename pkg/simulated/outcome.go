package simulated

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// Annotation on a pod chooses what becomes of it. It may change while the pod runs.
	Annotation = "lite.internal/simulate"
	// DelayAnnotation is how long a pod's containers run unready before that.
	DelayAnnotation = "lite.internal/simulate-delay"
)

// An outcome is what a pod's containers appear to do.
type outcome string

// The values of Annotation.
const (
	ready    outcome = "ready"
	unready  outcome = "unready"
	complete outcome = "complete"
	fail     outcome = "fail"
	crash    outcome = "crash"
	oom      outcome = "oom"
)

// killed follows from a deletion or a deadline.
const killed outcome = "(killed)"

// A script is what a pod's containers are to do.
type script struct {
	outcome outcome
	delay   time.Duration
	// restarts is set if a container that ends is started again.
	restarts bool
	// ending is set once the pod is deleted or out of time, and expired for the latter.
	ending, expired bool
	// mistake says what is wrong with the annotations.
	mistake string
}

func scriptOf(pod *corev1.Pod, now time.Time) script {
	policy := pod.Spec.RestartPolicy
	always := policy == corev1.RestartPolicyAlways
	if pod.DeletionTimestamp != nil {
		// A server exits cleanly when told to; a task that is cut short has failed.
		if always {
			return script{outcome: complete, ending: true}
		}
		return script{outcome: killed, ending: true}
	}
	if deadline, ok := activeDeadline(pod); ok && !now.Before(deadline) {
		return script{outcome: killed, ending: true, expired: true}
	}
	s := script{outcome: outcome(pod.Annotations[Annotation]), restarts: always}
	switch s.outcome {
	case ready, unready, complete, fail:
	case crash, oom:
		s.restarts = policy != corev1.RestartPolicyNever
	case "":
		s.outcome = ready
		if !always && isTask(pod) {
			s.outcome = complete
		}
	default:
		s.mistake = fmt.Sprintf("%s is %q: use %s, %s, %s, %s, %s or %s", Annotation, s.outcome, ready, unready, complete, fail, crash, oom)
	}
	if text := pod.Annotations[DelayAnnotation]; text != "" {
		delay, err := time.ParseDuration(text)
		if err != nil || delay < 0 {
			s.mistake = fmt.Sprintf("%s is %q: use a duration such as 30s", DelayAnnotation, text)
		}
		s.delay = (delay + time.Second - 1).Truncate(time.Second) // the API stores whole seconds
	}
	return s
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

func finished(status corev1.PodStatus) bool {
	return status.Phase == corev1.PodSucceeded || status.Phase == corev1.PodFailed
}

// exit is the code and the reason with which the outcome ends a container.
func (o outcome) exit() (int32, string) {
	switch o {
	case complete:
		return 0, "Completed"
	case oom:
		return 137, "OOMKilled"
	case killed:
		return 143, "Error"
	}
	return 1, "Error"
}
