package footprint

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/apimachinery/lease"
	"k8s.io/utils/clock"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/stores"
)

// BenchmarkCluster runs 10,000 pods on 100 simulated nodes, with two servers on one PostgreSQL.
func BenchmarkCluster(b *testing.B) {
	const nodes, pods = 100, 10_000
	flags := stores.Postgres(b, stores.Options{}).Start().With("--kube-api-qps=-1")
	first, second := h.Start(b, flags...), h.Start(b, flags...)
	leader, c := &cluster{b: b, processes: []*h.Server{first}}, &cluster{b: b, processes: []*h.Server{second}, client: second.Client}
	var running atomic.Int64
	c.side(0, nodes, func(i int) error { return simulateNode(b.Context(), second.REST, fmt.Sprint("node-", i), &running) })
	awaitRunning := func(want int64) {
		if err := wait.PollUntilContextTimeout(b.Context(), 100*time.Millisecond, 20*time.Minute,
			true, func(context.Context) (bool, error) { return running.Load() >= want, nil }); err != nil {
			b.Fatal(running.Load(), "pods run:", err)
		}
	}

	began := time.Now()
	c.addDeployments(0, pods/replicas)
	awaitRunning(pods)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(time.Since(began).Seconds(), "all-running-s")
	time.Sleep(*settle)
	before := []time.Duration{leader.cpu(), c.cpu()}
	time.Sleep(*settle)
	for i, server := range []*cluster{leader, c} {
		name := []string{"leader", "standby"}[i]
		b.ReportMetric(100*(server.cpu()-before[i]).Seconds()/settle.Seconds(), name+"-CPU-%")
		b.ReportMetric(server.sum(server.processes, "status", "RssAnon")/1024, name+"-RssAnon-MiB")
	}
	b.ReportMetric(1000*c.listLatency().Seconds(), "list-ms")

	began = time.Now()
	first.Kill()
	c.addDeployments(pods, pods+1)
	awaitRunning(pods + replicas)
	b.ReportMetric(time.Since(began).Seconds(), "failover-s")
	if all := h.Must(c.client.CoreV1().Nodes().List(b.Context(), metav1.ListOptions{})); running.Load() != pods+replicas ||
		slices.ContainsFunc(all.Items, func(n corev1.Node) bool { return len(n.Spec.Taints) > 0 }) {
		b.Errorf("%d pods were started, and nodes may have been lost: %s", running.Load(), second.Kubectl(b, "get", "nodes"))
	}
}

// simulateNode does what a kubelet asks of the API: it renews a lease, watches its pods, and reports each as running.
func simulateNode(ctx context.Context, config *rest.Config, name string, running *atomic.Int64) error {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	client := kubernetes.NewForConfigOrDie(config)
	capacity := corev1.ResourceList{"pods": resource.MustParse("110"), "cpu": resource.MustParse("4"), "memory": resource.MustParse("8Gi")}
	if _, err := client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{
			Capacity: capacity, Conditions: []corev1.NodeCondition{
				{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()},
			},
		},
	}, metav1.CreateOptions{}); err != nil {
		return err
	}
	go lease.NewController(clock.RealClock{}, client, name, 40, nil, 10*time.Second, name, corev1.NamespaceNodeLease, nil).Run(ctx)
	const started = `{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`
	_, watcher := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.CoreV1().RESTClient(), "pods", "",
			fields.OneTermEqualSelector("spec.nodeName", name)),
		ObjectType: &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
			pod := object.(*corev1.Pod)
			if wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
				_, err := client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType,
					[]byte(started), metav1.PatchOptions{}, "status")
				return err == nil, nil
			}) == nil {
				running.Add(1)
			}
		}},
	})
	go watcher.RunWithContext(ctx)
	return nil
}
