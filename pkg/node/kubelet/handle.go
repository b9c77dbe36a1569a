//go:build linux

package kubelet

import (
	"context"
	"errors"
	"reflect"
	"sync/atomic"
	"time"
	"unsafe"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/kubelet"
	"k8s.io/kubernetes/pkg/kubelet/container"
)

// Handle reaches into the kubelet, once that runs.
type Handle struct {
	kubelet atomic.Pointer[kubelet.Kubelet]
}

// started is nil before the kubelet's main loop, which comes after all of its fields are set.
func (h *Handle) started() *kubelet.Kubelet {
	if k := h.kubelet.Load(); k != nil && !k.LatestLoopEntryTime().IsZero() {
		return k
	}
	return nil
}

var errNotStarted = errors.New("the kubelet does not run")

// runtime is the kubelet's own, which knows preStop hooks, stop signals and the order of sidecars.
// Upstream's only way to it at a shutdown marks every pod as failed.
func (h *Handle) runtime() (container.Runtime, error) {
	k := h.started()
	if k == nil {
		return nil, errNotStarted
	}
	field := reflect.ValueOf(k).Elem().FieldByName("containerRuntime")
	return reflect.NewAt(field.Type(), unsafe.Pointer(field.UnsafeAddr())).Elem().Interface().(container.Runtime), nil
}

// Running lists the pods that run. One that the kubelet has not heard of has only its name and UID.
func (h *Handle) Running(ctx context.Context) (pods []*corev1.Pod, err error) {
	runtime, err := h.runtime()
	if err != nil {
		return nil, err
	}
	running, err := runtime.GetPods(ctx, false)
	for _, r := range running {
		pod, known := h.started().GetPodByName(r.Namespace, r.Name)
		if !known || pod.UID != r.ID {
			pod = &corev1.Pod{}
			pod.Namespace, pod.Name, pod.UID = r.Namespace, r.Name, r.ID
		}
		pods = append(pods, pod)
	}
	return pods, err
}

// Stop stops a pod as a deletion would, within a grace period. The kubelet then starts it again, unless something holds that back.
func (h *Handle) Stop(ctx context.Context, pod *corev1.Pod, grace time.Duration) error {
	runtime, err := h.runtime()
	if err != nil {
		return err
	}
	running, err := runtime.GetPods(ctx, false)
	if err != nil {
		return err
	}
	found := container.Pods(running).FindPodByID(pod.UID)
	if len(pod.Spec.Containers) == 0 {
		pod = nil // upstream then goes by the containers' labels
	}
	return runtime.KillPod(ctx, pod, found, new(int64(grace.Seconds())))
}

// Exec runs a command in a container, and returns its output.
func (h *Handle) Exec(ctx context.Context, pod *corev1.Pod, name string, command []string) ([]byte, error) {
	k := h.started()
	if k == nil {
		return nil, errNotStarted
	}
	return k.RunInContainer(ctx, container.GetPodFullName(pod), pod.UID, name, command)
}
