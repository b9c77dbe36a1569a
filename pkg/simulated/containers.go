package simulated

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The kubelet's pause before a restart doubles from the first to the longest.
const firstPause, longestPause = 10 * time.Second, 5 * time.Minute

// lastStatus is the zero value for a container that has none.
func lastStatus(pod *corev1.Pod, name string) corev1.ContainerStatus {
	all := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses)
	if i := slices.IndexFunc(all, func(s corev1.ContainerStatus) bool { return s.Name == name }); i >= 0 {
		return *all[i].DeepCopy()
	}
	return corev1.ContainerStatus{}
}

// container is the next status of one container. held, unless empty, is why its turn has not come.
func (s *step) container(c corev1.Container, script script, held string) corev1.ContainerStatus {
	status := lastStatus(s.pod, c.Name)
	if status.State.Terminated != nil && !script.restarts {
		return status
	}
	was, fault := status.State, s.faults.containers[c.Name]
	status.Name, status.Image, status.State, status.Ready, status.Started = c.Name, c.Image, corev1.ContainerState{}, false, new(false)
	if fault == nil && script.mistake != "" {
		fault = &corev1.ContainerStateWaiting{Reason: configError, Message: script.mistake}
	}
	switch neverRan := status.ContainerID == ""; {
	case script.ending && neverRan && was.Waiting != nil:
		status.State.Terminated = &corev1.ContainerStateTerminated{
			ExitCode: 137, Reason: "ContainerStatusUnknown", Message: "The container could not be located when the pod was terminated",
		}
	case held != "" && neverRan && !script.ending:
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: held}
	case fault != nil && fault.Reason == invalidImage:
		status.State.Waiting = fault
		s.warn("InspectFailed", fault.Message)
		s.warn("Failed", "Error: "+invalidImage)
	case fault != nil:
		status.State.Waiting = fault
		s.warn("Failed", "Error: "+fault.Message)
	default:
		status.ImageID, status.ContainerID = "simulated://"+c.Image, fmt.Sprintf("simulated://%s/%s", s.pod.UID, c.Name)
		status.Resources, status.AllocatedResources = c.Resources.DeepCopy(), c.Resources.Requests.DeepCopy()
		s.run(&status, was, script)
	}
	return status
}

// run gives its state to a container that nothing keeps from starting.
func (s *step) run(status *corev1.ContainerStatus, was corev1.ContainerState, script script) {
	started, result := s.now, script.outcome
	if was.Running != nil {
		started = was.Running.StartedAt
	}
	looping := was.Waiting != nil && was.Waiting.Reason == crashLoop && status.LastTerminationState.Terminated != nil
	if due := started.Add(script.delay); s.now.Time.Before(due) && (!looping || result == ready) {
		result = unready
		s.wakeAt(due)
	}
	if result == ready || result == unready {
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: started}
		status.Ready, status.Started = result == ready, new(true)
		if script.outcome == unready {
			s.warn("Unhealthy", "Readiness probe failed: simulated, as "+Annotation+" asks")
		}
		return
	}
	end := &corev1.ContainerStateTerminated{StartedAt: started, FinishedAt: s.now, ContainerID: status.ContainerID}
	end.ExitCode, end.Reason = result.exit()
	if !script.restarts {
		status.State.Terminated = end
		return
	}
	last := &status.LastTerminationState
	if !looping || last.Terminated.ExitCode != end.ExitCode || !s.now.Time.Before(restartTime(last.Terminated.FinishedAt, status)) {
		status.RestartCount++
		last.Terminated = end
	}
	s.wakeAt(restartTime(last.Terminated.FinishedAt, status))
	status.State.Waiting = &corev1.ContainerStateWaiting{
		Reason:  crashLoop,
		Message: fmt.Sprintf("back-off %s restarting failed container=%s pod=%s", pause(status), status.Name, describe(s.pod)),
	}
	s.warn("BackOff", fmt.Sprintf("Back-off restarting failed container %s in pod %s", status.Name, describe(s.pod)))
}

func pause(status *corev1.ContainerStatus) time.Duration {
	return min(firstPause<<min(max(status.RestartCount-1, 0), 5), longestPause)
}

func restartTime(ended metav1.Time, status *corev1.ContainerStatus) time.Time {
	return ended.Add(pause(status))
}
