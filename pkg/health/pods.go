package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// diagnosis is why a pod does not serve. Its cause is empty unless it is a finding by itself.
type diagnosis struct {
	cause Cause
	text  string
	since time.Time
}

func containersOf(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}

func diagnose(pod *corev1.Pod, local Runtime, now time.Time) diagnosis {
	d := diagnosis{since: latest(pod.CreationTimestamp.Time, condition(pod, corev1.PodReady).LastTransitionTime.Time)}
	kubectl := "kubectl -n " + pod.Namespace
	describe := fmt.Sprintf(": see `%s describe pod %s`", kubectl, pod.Name)
	for _, c := range containersOf(pod) {
		waiting := cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{})
		switch end := crashOf(pod, c, local, now); {
		case hasEnded(pod):
		case slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}, waiting.Reason):
			d.cause, d.text = ImageMissing, fmt.Sprintf("cannot get the image %s (%s): check the name and the registry or, offline, "+
				"run `lite images import FILE` on the node %s", c.Image, waiting.Reason, pod.Spec.NodeName)
			return d
		case strings.HasPrefix(waiting.Reason, "CreateContainer"):
			d.text = "cannot start (" + brief(waiting.Message) + ")" + describe
		case end != nil && end.Reason == "OOMKilled":
			return diagnosis{CrashLoop, fmt.Sprintf("keeps being killed for lack of memory, in its container %s: "+
				"raise that one's memory limit, or run less on the node", c.Name), pod.CreationTimestamp.Time}
		case end != nil && end.Reason == "StartError":
			return diagnosis{
				CrashLoop, "cannot start its container " + c.Name + " (" + brief(end.Message) + ")" + describe, pod.CreationTimestamp.Time,
			}
		case end != nil:
			return diagnosis{CrashLoop,
				fmt.Sprintf("keeps crashing, as its container %s exits with %d: see `%s logs %s -c %[1]s --previous`",
					c.Name, end.ExitCode, kubectl, pod.Name), pod.CreationTimestamp.Time}
		}
	}
	switch scheduled := condition(pod, corev1.PodScheduled); {
	case d.text != "":
	case scheduled.Status == corev1.ConditionFalse:
		d.text = "fits no node (" + brief(scheduled.Message) + ")" + describe
	case hasEnded(pod):
		d.text = "has ended (" + brief(cmp.Or(pod.Status.Message, string(pod.Status.Phase))) + ")" + describe
	case pod.Status.Phase == corev1.PodRunning:
		d.text = "is not ready" + describe
	case pod.Spec.RuntimeClassName != nil && strings.HasPrefix(*pod.Spec.RuntimeClassName, "wasm"):
		d.text = "has not started, and may be waiting for an image, a volume, or its WebAssembly to be compiled" + describe
	default:
		d.text = "has not started, and may be waiting for an image or a volume" + describe
	}
	return d
}

// crashOf returns how a container last ended, if it is in a crash loop. Between two crashes it may even be ready.
func crashOf(pod *corev1.Pod, c corev1.ContainerStatus, local Runtime, now time.Time) *corev1.ContainerStateTerminated {
	liteStarted, sandboxMade := local.startedFor(pod), condition(pod, corev1.PodReadyToStartContainers).LastTransitionTime
	// Every boot adds to the count of restarts. What shows a loop is that the kubelet has doubled its first pause of 10 s.
	const firstPause, shortRun = 10 * time.Second, 5 * time.Minute
	ran := func(end *corev1.ContainerStateTerminated) time.Duration {
		return end.FinishedAt.Sub(end.StartedAt.Time)
	}
	crashed := func(end *corev1.ContainerStateTerminated) bool {
		return end != nil && end.ExitCode != 0 && !strings.HasSuffix(end.Reason, "Unknown") &&
			(ran(end) < shortRun || end.Reason == "StartError")
	}
	switch last, state := c.LastTerminationState.Terminated, c.State; {
	case c.RestartCount < 2:
	case state.Waiting != nil && state.Waiting.Reason == "CrashLoopBackOff" && !strings.Contains(state.Waiting.Message, "back-off 10s"):
		return last
	case crashed(last) && crashed(state.Terminated):
		return state.Terminated
	case crashed(last) && state.Running != nil && sandboxMade.After(last.FinishedAt.Time):
		// A crash leaves the sandbox. So this was a reboot or `lite pods stop`, which kills a container that ignores its stop signal.
	case crashed(last) && state.Running != nil && liteStarted.After(last.FinishedAt.Time) &&
		!liteStarted.After(state.Running.StartedAt.Time):
		// The pause was lite's, and not the kubelet's.
	case crashed(last) && state.Running != nil && state.Running.StartedAt.Sub(last.FinishedAt.Time) >= 2*firstPause-time.Second &&
		now.Sub(state.Running.StartedAt.Time).Abs() < min(ran(last), shortRun)+5*time.Second:
		return last
	}
	return nil
}

func brief(message string) string {
	const longest = 300
	message, _, _ = strings.Cut(message, " preemption:")
	message = strings.TrimSuffix(strings.Join(strings.Fields(message), " "), ".")
	if len(message) > longest {
		return strings.ToValidUTF8(message[:longest], "") + "..."
	}
	return message
}

// memoryKills names the containers that the kernel has killed within the hour, and that have come back.
func (c Cluster) memoryKills(now time.Time) (lines []string) {
	for _, pod := range c.Pods {
		for _, container := range containersOf(pod) {
			end := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated)
			if end != nil && end.Reason == "OOMKilled" && now.Sub(end.FinishedAt.Time).Abs() < time.Hour &&
				crashOf(pod, container, c.Local, now) == nil {
				lines = append(lines, fmt.Sprintf("the container %s of the pod %s/%s was killed for lack of memory at %s: "+
					"raise its memory limit, or run less on the node", container.Name, pod.Namespace,
					pod.Name, end.FinishedAt.UTC().Format(time.RFC3339)))
			}
		}
	}
	slices.Sort(lines)
	return lines
}
