package simulated

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// recheck is how often a pod that cannot start looks again for what it lacks.
const recheck = time.Second

// A step is what a kubelet would report of a pod at one moment.
type step struct {
	pod    *corev1.Pod
	faults faults
	now    metav1.Time

	status   corev1.PodStatus
	warnings []warning
	// wake is when the pod changes by itself, or zero if it never does.
	wake time.Time
}

// A warning is an Event.
type warning struct{ reason, message string }

func (s *step) warn(reason, message string) {
	if w := (warning{reason, message}); !slices.Contains(s.warnings, w) {
		s.warnings = append(s.warnings, w)
	}
}

func (s *step) wakeAt(t time.Time) {
	if s.wake.IsZero() || t.Before(s.wake) {
		s.wake = t
	}
}

// nextStep, applied to its own result, changes nothing before its wake time, so a settled pod causes no writes.
func nextStep(pod *corev1.Pod, found faults, host, own []netip.Addr, now time.Time) step {
	s := step{pod: pod, faults: found, now: metav1.NewTime(now), status: *pod.Status.DeepCopy()}
	status, script := &s.status, scriptOf(pod, now)
	if finished(*status) {
		return s
	}
	status.StartTime, status.ObservedGeneration = cmp.Or(status.StartTime, &s.now), pod.Generation
	if deadline, ok := activeDeadline(pod); ok && !script.ending {
		s.wakeAt(deadline)
	}
	if len(found.mounts)+len(found.containers) > 0 {
		s.wakeAt(now.Add(recheck))
	}
	for _, message := range found.mounts {
		s.warn("FailedMount", message)
	}
	if pod.Spec.HostNetwork {
		own = host
	} else if len(found.mounts) > 0 {
		own = nil // the volumes come before the network
	}
	setAddresses(status, host, own)
	uninitialized := s.setContainers(script)
	if script.expired {
		status.Phase = corev1.PodFailed
		status.Reason, status.Message = "DeadlineExceeded", "Pod was active on the node longer than the specified deadline"
	}
	s.setConditions(uninitialized)
	return s
}

// setContainers also sets the phase, and returns the init containers that have not done their part.
func (s *step) setContainers(main script) (uninitialized []string) {
	spec, status := s.pod.Spec, &s.status
	var held string
	if len(s.faults.mounts) > 0 {
		held = "ContainerCreating"
		if len(spec.InitContainers) > 0 {
			held = "PodInitializing"
		}
	}
	// A sidecar stops when the main containers have ended, which is known only below.
	var sidecars []int
	status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses = nil, nil, nil
	for i, c := range spec.InitContainers {
		script := script{outcome: complete, ending: main.ending}
		if podutil.IsRestartableInitContainer(&c) && !main.ending {
			script.outcome, sidecars = ready, append(sidecars, i)
		}
		next := s.container(c, script, held)
		if next.ContainerID == "" {
			held, uninitialized = "PodInitializing", append(uninitialized, c.Name)
		} else if !podutil.IsRestartableInitContainer(&c) {
			next.Ready = true
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses, next)
	}
	for _, c := range spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, s.container(c, main, held))
	}
	status.Phase = phaseOf(status.ContainerStatuses)
	debugging := script{outcome: ready}
	if finished(*status) {
		debugging = script{outcome: complete, ending: true}
		for _, i := range sidecars {
			status.InitContainerStatuses[i] = s.container(spec.InitContainers[i], script{outcome: complete}, "")
		}
	}
	for _, c := range spec.EphemeralContainers {
		next := s.container(corev1.Container(c.EphemeralContainerCommon), debugging, "")
		next.Ready = false
		status.EphemeralContainerStatuses = append(status.EphemeralContainerStatuses, next)
	}
	return uninitialized
}

func phaseOf(containers []corev1.ContainerStatus) corev1.PodPhase {
	some := func(is func(corev1.ContainerStatus) bool) bool { return slices.ContainsFunc(containers, is) }
	switch {
	case some(func(c corev1.ContainerStatus) bool { return c.State.Waiting != nil && c.ContainerID == "" }):
		return corev1.PodPending
	case some(func(c corev1.ContainerStatus) bool { return c.State.Terminated == nil }):
		return corev1.PodRunning
	case some(func(c corev1.ContainerStatus) bool { return c.State.Terminated.ExitCode != 0 }):
		return corev1.PodFailed
	}
	return corev1.PodSucceeded
}

func setAddresses(status *corev1.PodStatus, host, own []netip.Addr) {
	status.HostIPs, status.PodIPs, status.PodIP = nil, nil, ""
	for _, addr := range host {
		status.HostIPs = append(status.HostIPs, corev1.HostIP{IP: addr.String()})
		status.HostIP = status.HostIPs[0].IP
	}
	for _, addr := range own {
		status.PodIPs = append(status.PodIPs, corev1.PodIP{IP: addr.String()})
		status.PodIP = status.PodIPs[0].IP
	}
}

func holds(status corev1.PodStatus, kind corev1.PodConditionType) bool {
	_, condition := podutil.GetPodCondition(&status, kind)
	return condition != nil && condition.Status == corev1.ConditionTrue
}

func (s *step) setConditions(uninitialized []string) {
	status := &s.status
	set := func(kind corev1.PodConditionType, holds bool, whyNot, message string) {
		next := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: s.now}
		next.ObservedGeneration = s.pod.Generation
		if !holds {
			next.Status, next.Reason, next.Message = corev1.ConditionFalse, whyNot, message
		}
		i, was := podutil.GetPodCondition(status, kind)
		if was == nil {
			status.Conditions = append(status.Conditions, next)
			return
		}
		if was.Status == next.Status {
			next.LastTransitionTime = was.LastTransitionTime
		}
		status.Conditions[i] = next
	}
	var notReady []string
	for i, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		inits := s.pod.Spec.InitContainers
		if !c.Ready && (i >= len(inits) || podutil.IsRestartableInitContainer(&inits[i])) {
			notReady = append(notReady, c.Name)
		}
	}
	whyNot, message := "ContainersNotReady", fmt.Sprintf("containers with unready status: %s", notReady)
	switch status.Phase {
	case corev1.PodSucceeded:
		whyNot, message = "PodCompleted", ""
	case corev1.PodFailed:
		whyNot, message = "PodFailed", ""
	}
	set(corev1.PodScheduled, true, "", "")
	set(corev1.PodReadyToStartContainers, len(s.faults.mounts) == 0 && !finished(*status), "", "")
	set(corev1.PodInitialized, len(uninitialized) == 0,
		"ContainersNotInitialized", fmt.Sprintf("containers with incomplete status: %s", uninitialized))
	set(corev1.ContainersReady, len(notReady) == 0, whyNot, message)
	gates := s.pod.Spec.ReadinessGates
	closed := slices.IndexFunc(gates, func(gate corev1.PodReadinessGate) bool { return !holds(*status, gate.ConditionType) })
	if len(notReady) == 0 && closed >= 0 {
		whyNot, message = "ReadinessGatesNotReady", fmt.Sprintf("the readiness gate %q is not True", gates[closed].ConditionType)
	}
	set(corev1.PodReady, len(notReady) == 0 && closed < 0, whyNot, message)
}
