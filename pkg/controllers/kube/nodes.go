package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/lite/lite/pkg/lifecycle"
)

// fromFirstNode holds a controller back until there is a node, or a pod that
// names one. Before that it has no work, but would look for some ten times a second.
func (m *Manager) fromFirstNode(run runFunc) runFunc {
	return func(ctx context.Context) {
		core := m.Informers().Core().V1()
		select {
		case <-lifecycle.FirstObject(core.Nodes().Informer(), func(*corev1.Node) bool { return true }):
		case <-lifecycle.FirstObject(core.Pods().Informer(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }):
		case <-ctx.Done(): // only running it ends its work queues
		}
		run(ctx)
	}
}
