package simulated

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// nextStatus is the status that a kubelet would report. Applied to its own
// result it changes nothing, so a settled pod causes no writes.
func nextStatus(pod *corev1.Pod, host, own []netip.Addr, now time.Time) corev1.PodStatus {
	status := *pod.Status.DeepCopy()
	if finished(pod) {
		return status
	}
	stamp := metav1.NewTime(now.Truncate(time.Second))
	if status.StartTime == nil {
		status.StartTime = &stamp
	}
	setAddresses(&status, pod, host, own)
	result := outcomeOf(pod, now)
	status.Phase, status.ObservedGeneration = result.phase(), pod.Generation
	if result == expired {
		status.Reason, status.Message = "DeadlineExceeded", "the pod was active for longer than its activeDeadlineSeconds"
	}

	containers := containerSimulator{pod, *status.StartTime, stamp}
	status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses = nil, nil, nil
	for _, c := range pod.Spec.InitContainers {
		isSidecar := c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
		s := containers.status(c, complete)
		if isSidecar && (status.Phase == corev1.PodRunning || status.Phase == corev1.PodPending) {
			s = containers.status(c, ready)
		} else if !isSidecar {
			s.Ready, s.State.Terminated.FinishedAt = true, *status.StartTime
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses, s)
	}
	for _, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, containers.status(c, result))
	}
	for _, c := range pod.Spec.EphemeralContainers {
		s := containers.status(corev1.Container(c.EphemeralContainerCommon), unready)
		if status.Phase == corev1.PodSucceeded || status.Phase == corev1.PodFailed {
			s = containers.status(corev1.Container(c.EphemeralContainerCommon), complete)
		}
		status.EphemeralContainerStatuses = append(status.EphemeralContainerStatuses, s)
	}
	setConditions(&status, pod, result, stamp)
	return status
}

func setAddresses(status *corev1.PodStatus, pod *corev1.Pod, host, own []netip.Addr) {
	if pod.Spec.HostNetwork {
		own = host
	}
	status.HostIPs, status.PodIPs = nil, nil
	for _, addr := range host {
		status.HostIPs = append(status.HostIPs, corev1.HostIP{IP: addr.String()})
		status.HostIP = status.HostIPs[0].IP
	}
	for _, addr := range own {
		status.PodIPs = append(status.PodIPs, corev1.PodIP{IP: addr.String()})
		status.PodIP = status.PodIPs[0].IP
	}
}

type containerSimulator struct {
	pod          *corev1.Pod
	started, now metav1.Time
}

func (s containerSimulator) status(c corev1.Container, result outcome) corev1.ContainerStatus {
	status := corev1.ContainerStatus{
		Name: c.Name, Image: c.Image, ImageID: "simulated://" + c.Image,
		ContainerID: fmt.Sprintf("simulated://%s/%s", s.pod.UID, c.Name),
		Ready:       result == ready, Started: new(result == ready || result == unready),
		Resources: c.Resources.DeepCopy(), AllocatedResources: c.Resources.Requests.DeepCopy(),
	}
	exit := func(code int32, reason string, at metav1.Time) *corev1.ContainerStateTerminated {
		return &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, StartedAt: s.started, FinishedAt: at, ContainerID: status.ContainerID}
	}
	switch result {
	case ready, unready:
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: s.started}
	case complete:
		status.State.Terminated = exit(0, "Completed", s.now)
	case fail:
		status.State.Terminated = exit(1, "Error", s.now)
	case killed, expired:
		status.State.Terminated = exit(143, "Error", s.now)
	case crashing:
		status.RestartCount, status.LastTerminationState.Terminated = 1, exit(1, "Error", s.started)
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: "simulated, as " + Annotation + " asks"}
	case misspelt:
		status.State.Waiting = &corev1.ContainerStateWaiting{
			Reason:  "CreateContainerConfigError",
			Message: fmt.Sprintf("%s is %q: use %s, %s, %s or %s", Annotation, s.pod.Annotations[Annotation], ready, unready, complete, fail),
		}
	}
	return status
}

func setConditions(status *corev1.PodStatus, pod *corev1.Pod, result outcome, now metav1.Time) {
	index := func(kind corev1.PodConditionType) int {
		return slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	}
	set := func(kind corev1.PodConditionType, holds bool, whyNot string) {
		next := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now, ObservedGeneration: pod.Generation}
		if !holds {
			next.Status, next.Reason = corev1.ConditionFalse, whyNot
		}
		i := index(kind)
		if i < 0 {
			status.Conditions = append(status.Conditions, next)
			return
		}
		if status.Conditions[i].Status == next.Status {
			next.LastTransitionTime = status.Conditions[i].LastTransitionTime
		}
		status.Conditions[i] = next
	}
	whyNot := "ContainersNotReady"
	switch status.Phase {
	case corev1.PodSucceeded:
		whyNot = "PodCompleted"
	case corev1.PodFailed:
		whyNot = "PodFailed"
	}
	set(corev1.PodScheduled, true, "")
	set(corev1.PodReadyToStartContainers, whyNot == "ContainersNotReady", "")
	set(corev1.PodInitialized, true, "")
	set(corev1.ContainersReady, result == ready, whyNot)
	gated := slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		i := index(gate.ConditionType)
		return i < 0 || status.Conditions[i].Status != corev1.ConditionTrue
	})
	if result == ready {
		whyNot = "ReadinessGatesNotReady"
	}
	set(corev1.PodReady, result == ready && !gated, whyNot)
}
