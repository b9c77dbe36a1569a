// Package metrics serves metrics.k8s.io, for `kubectl top` and autoscalers. It
// asks the kubelets at each request, so it costs nothing until it is used.
package metrics

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
	"k8s.io/metrics/pkg/apis/metrics"
)

const (
	// window is the time over which a kubelet averages CPU.
	window     = 10 * time.Second
	askTimeout = 10 * time.Second
)

// source turns the kubelets' summaries into the API's objects.
type source struct {
	client    kubernetes.Interface
	nodeCache listers.NodeLister
	podCache  listers.PodLister
}

// each visits the nodes that answer, and fails only if none does.
func (s source) each(ctx context.Context, visit func(*corev1.Node, stats.Summary)) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	nodes, failure := s.nodeCache.List(labels.Everything())
	answered := false
	for _, node := range nodes {
		if node.Status.DaemonEndpoints.KubeletEndpoint.Port == 0 {
			continue
		}
		var summary stats.Summary
		text, err := s.client.CoreV1().RESTClient().Get().Resource("nodes").Name(node.Name).SubResource("proxy").
			Suffix("stats/summary").Param("only_cpu_and_memory", "true").DoRaw(ctx)
		if err == nil {
			err = json.Unmarshal(text, &summary)
		}
		if err != nil {
			failure = apierrors.NewServiceUnavailable(fmt.Sprintf("asking the kubelet of %s: %v", node.Name, err))
			continue
		}
		answered = true
		visit(node, summary)
	}
	if answered {
		return nil
	}
	return failure
}

func (s source) nodes(ctx context.Context) (found []runtime.Object, err error) {
	err = s.each(ctx, func(node *corev1.Node, summary stats.Summary) {
		if used, ok := usage(summary.Node.CPU, summary.Node.Memory); ok {
			found = append(found, &metrics.NodeMetrics{ObjectMeta: metaOf(node), Timestamp: summary.Node.CPU.Time, Window: metav1.Duration{Duration: window}, Usage: used})
		}
	})
	return found, err
}

func (s source) pods(ctx context.Context) (found []runtime.Object, err error) {
	err = s.each(ctx, func(_ *corev1.Node, summary stats.Summary) {
		for _, measured := range summary.Pods {
			pod, err := s.podCache.Pods(measured.PodRef.Namespace).Get(measured.PodRef.Name)
			if err != nil || pod.Status.Phase != corev1.PodRunning {
				continue
			}
			m := &metrics.PodMetrics{ObjectMeta: metaOf(pod), Window: metav1.Duration{Duration: window}}
			for _, container := range measured.Containers {
				if used, ok := usage(container.CPU, container.Memory); ok {
					m.Timestamp, m.Containers = container.CPU.Time, append(m.Containers, metrics.ContainerMetrics{Name: container.Name, Usage: used})
				}
			}
			// An autoscaler would take a part for the whole.
			if len(m.Containers) > 0 && len(m.Containers) == len(measured.Containers) {
				found = append(found, m)
			}
		}
	})
	return found, err
}

func metaOf(object metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName(), Labels: object.GetLabels(), CreationTimestamp: metav1.Now()}
}

func usage(cpu *stats.CPUStats, memory *stats.MemoryStats) (corev1.ResourceList, bool) {
	if cpu == nil || cpu.UsageNanoCores == nil || memory == nil || memory.WorkingSetBytes == nil {
		return nil, false
	}
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewScaledQuantity(int64(*cpu.UsageNanoCores), resource.Nano),
		corev1.ResourceMemory: *resource.NewQuantity(int64(*memory.WorkingSetBytes), resource.BinarySI),
	}, true
}
