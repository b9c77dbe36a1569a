// Package metrics serves metrics.k8s.io, for `kubectl top` and autoscalers. It
// asks the kubelets at each request, so it costs nothing until it is used.
package metrics

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"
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
	// longestSummary, in bytes, keeps an agent from filling the server's memory.
	longestSummary = 4 << 20
)

// source turns the kubelets' summaries into the API's objects.
type source struct {
	client    kubernetes.Interface
	nodeCache listers.NodeLister
	podCache  listers.PodLister
}

// each visits the nodes that answer, and fails only if none does. It asks all at once, so one that hangs costs only its own figures.
func (s source) each(ctx context.Context, visit func(*corev1.Node, stats.Summary)) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	nodes, failure := s.nodeCache.List(labels.Everything())
	var (
		asking   sync.WaitGroup
		mu       sync.Mutex
		answered bool
	)
	for _, node := range nodes {
		if node.Status.DaemonEndpoints.KubeletEndpoint.Port == 0 || isSilent(node) {
			continue
		}
		asking.Go(func() {
			summary, err := s.ask(ctx, node.Name)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failure = apierrors.NewServiceUnavailable(fmt.Sprintf("asking the kubelet of %s: %v", node.Name, err))
				return
			}
			answered = true
			visit(node, summary)
		})
	}
	asking.Wait()
	if answered {
		return nil
	}
	return failure
}

// isSilent is true of a node that has stopped reporting. Asking it would only delay every answer.
func isSilent(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	})
}

func (s source) ask(ctx context.Context, node string) (summary stats.Summary, err error) {
	body, err := s.client.CoreV1().RESTClient().Get().Resource("nodes").Name(node).SubResource("proxy").
		Suffix("stats/summary").Param("only_cpu_and_memory", "true").Stream(ctx)
	if err != nil {
		return summary, err
	}
	defer func() { _ = body.Close() }()
	err = json.NewDecoder(io.LimitReader(body, longestSummary)).Decode(&summary)
	return summary, err
}

func (s source) nodes(ctx context.Context) (found []runtime.Object, err error) {
	err = s.each(ctx, func(node *corev1.Node, summary stats.Summary) {
		if used, ok := usage(summary.Node.CPU, summary.Node.Memory); ok {
			found = append(found, &metrics.NodeMetrics{
				ObjectMeta: metaOf(node), Timestamp: summary.Node.CPU.Time, Window: metav1.Duration{Duration: window}, Usage: used,
			})
		}
	})
	return found, err
}

func (s source) pods(ctx context.Context) (found []runtime.Object, err error) {
	err = s.each(ctx, func(node *corev1.Node, summary stats.Summary) {
		for _, measured := range summary.Pods {
			pod, err := s.podCache.Pods(measured.PodRef.Namespace).Get(measured.PodRef.Name)
			// A node speaks only for its own pods.
			if err != nil || pod.Spec.NodeName != node.Name || pod.Status.Phase != corev1.PodRunning {
				continue
			}
			m := &metrics.PodMetrics{ObjectMeta: metaOf(pod), Window: metav1.Duration{Duration: window}}
			for _, container := range measured.Containers {
				if used, ok := usage(container.CPU, container.Memory); ok {
					m.Timestamp, m.Containers = container.CPU.Time,
						append(m.Containers, metrics.ContainerMetrics{Name: container.Name, Usage: used})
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
	return metav1.ObjectMeta{
		Namespace: object.GetNamespace(), Name: object.GetName(), Labels: object.GetLabels(), CreationTimestamp: metav1.Now(),
	}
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
