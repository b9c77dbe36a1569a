package footprint

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "github.com/lite/lite/test/harness"
)

const (
	maxBinaryBytes = 155e6
	maxLiveHeap    = 48 << 20
	maxGoroutines  = 1300
)

func TestBinarySize(t *testing.T) {
	if size := h.Must(os.Stat(h.Binary(t))).Size(); size > maxBinaryBytes {
		t.Errorf("the binary has %d bytes, over the limit of %d", size, int(maxBinaryBytes))
	}
}

func TestIdleClusterDoesNothing(t *testing.T) {
	s := h.Start(t)
	h.Must(s.Client.CoreV1().Pods("default").Create(t.Context(), h.Pod("waiting"), metav1.CreateOptions{}))
	s.KubectlShows(t, "no nodes available", "get", "events")

	s.Kubectl(t, "explain", "pod")
	h.Must(s.Client.Discovery().OpenAPISchema())

	// Leases, endpoints, discovery and the scheduler's retries all come round within the window.
	h.ExpectStill(t, "the revision", 3*time.Second, 31*time.Second, func() string { return fmt.Sprint(revision(t, s.Client)) })
	if tries := s.Metric(t, "scheduler_schedule_attempts_total"); tries != 1 {
		t.Errorf("with no node, the pod was tried %v times", tries)
	}
	if n := s.Metric(t, "go_goroutines"); n > maxGoroutines {
		t.Errorf("%v goroutines run, over the limit of %d", n, maxGoroutines)
	}
	h.Eventually(t, "the OpenAPI documents to be dropped", func() error {
		time.Sleep(time.Second) // reading the metrics is not cheap
		if live := s.Metric(t, "go_gc_heap_live_bytes"); live > maxLiveHeap {
			return fmt.Errorf("%.0f bytes are live, over the limit of %d", live, maxLiveHeap)
		}
		return nil
	})

	s.Apply(t, `{apiVersion: v1, kind: Node, metadata: {name: first}, spec: {unschedulable: true}}`)
	s.KubectlShows(t, "0/1 nodes are available", "get", "events")
	s.KubectlShows(t, "node.kubernetes.io/unschedulable", "get", "node", "first", "-o", "jsonpath={.spec.taints}")
}

func TestAnEmptyServerListensOnlyForTheAPI(t *testing.T) {
	h.Require(t, "ss")
	s := h.Start(t)
	sockets := h.Run(t, exec.Command("ss", "--listening", "--numeric", "--processes", "--tcp", "--udp", "--unix")).Expect(t, 0).Stdout
	own := slices.DeleteFunc(strings.Split(sockets, "\n"), func(line string) bool {
		return !strings.Contains(line, fmt.Sprintf(",pid=%d,", s.Cmd.Process.Pid))
	})
	if len(own) != 1 || !strings.Contains(own[0], strings.TrimPrefix(s.REST.Host, "https://")) {
		t.Errorf("the server of %s listens on:\n%s", s.REST.Host, strings.Join(own, "\n"))
	}
}

func TestWorkqueueMetricsAreAskedFor(t *testing.T) {
	if h.Start(t, "--workqueue-metrics").Metric(t, `workqueue_adds_total{name="serviceaccount"}`) == 0 {
		t.Error("nothing was counted")
	}
	// This is the goroutine that wakes for them.
	s := h.Start(t, "--kube-apiserver-arg=profiling=true")
	if stacks := s.Kubectl(t, "get", "--raw", "/debug/pprof/goroutine?debug=1"); strings.Contains(stacks, "updateUnfinishedWorkLoop") ||
		!strings.Contains(stacks, "workqueue") {
		t.Error("by default, queues still wake for their metrics")
	}
}

func TestNativeHistogramsAreAskedFor(t *testing.T) {
	for gates, want := range map[string]bool{"AllAlpha=false": false, "NativeHistograms=true": true} {
		s := h.Start(t, "--kube-apiserver-arg=feature-gates="+gates)
		const protobufAsText = "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=compact-text"
		metrics := h.Must(s.Client.Discovery().RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", protobufAsText).DoRaw(t.Context()))
		if spans := strings.Count(string(metrics), "positive_span"); spans > 0 != want {
			t.Errorf("with %s, the metrics have %d spans of native buckets", gates, spans)
		}
	}
}

// Each idle WebAssembly pod has a monitor, which keeps whatever the packages before it have made.
func TestAMonitorStartsBeforeMostPackages(t *testing.T) {
	cmd := h.Command(t)
	cmd.Args[0], cmd.Env = "lite-wasm-monitor", []string{"GODEBUG=inittrace=1"}
	if trace := h.Run(t, cmd).Expect(t, 2).Stderr; !strings.Contains(trace, "init os ") || strings.Contains(trace, "init regexp") {
		t.Errorf("it has started too late:\n%s", trace)
	}
}
