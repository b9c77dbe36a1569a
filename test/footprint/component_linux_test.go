package footprint

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/bench"
	"github.com/lite/lite/test/node/box"
)

const componentPod = `---
{apiVersion: v1, kind: Pod, metadata: {name: %s, annotations: {lite.internal/wasm-reuse: "%d"}}, spec: {runtimeClassName: wasm,
  terminationGracePeriodSeconds: 1, containers: [{name: main, image: localhost/benched, ports: [{containerPort: 80, hostPort: %d}]}]}}
`

var medianLatency = regexp.MustCompile(`50% +(\S+)`)

// BenchmarkComponent measures a component that answers HTTP, beside `wasmtime serve` if that is installed.
func BenchmarkComponent(b *testing.B) {
	h.Require(b, "wrk")
	file := os.Getenv("COMPONENT")
	if !strings.HasSuffix(file, ".wasm") {
		b.Skip("run `make bench-components COMPONENT=FILE`")
	}
	if !box.Enter(b, b.TempDir()) {
		return
	}
	box.Sh(b, fmt.Sprintf("mkdir -p %s; cp %q %[1]s/benched.wasm", box.Data.Images(), file))
	box.WriteArchive(b, box.Data.Images()+"/busybox.tar", box.Busybox(b, "busybox:1"))
	s, port := box.Start(b), 8000
	url := func() string { return fmt.Sprint("http://10.42.0.1:", port) }
	start := func(pod string) time.Duration {
		object := &corev1.Pod{}
		if err := yaml.Unmarshal([]byte(pod), object); err != nil {
			b.Fatal(err)
		}
		began := time.Now()
		h.Must(s.Client.CoreV1().Pods("default").Create(b.Context(), object, metav1.CreateOptions{}))
		h.Eventually(b, "an answer", func() error { return get(url()) })
		return time.Since(began)
	}
	pss := func(programs string) (mib float64) {
		for pid := range strings.FieldsSeq(box.Sh(b, "pidof "+programs)) {
			mib += bench.ProcField(b, h.Must(strconv.Atoi(pid)), "smaps_rollup", "Pss") / 1024
		}
		return mib
	}
	load := func(name, url, programs string) {
		output := box.Sh(b, "wrk --threads 1 --connections 8 --duration 10s --latency "+url)
		if strings.Contains(output, "Non-2xx") {
			b.Fatal(output)
		}
		b.ReportMetric(h.Must(strconv.ParseFloat(requestRate.FindStringSubmatch(output)[1], 64)), name+"-requests/s")
		b.ReportMetric(1000*h.Must(time.ParseDuration(medianLatency.FindStringSubmatch(output)[1])).Seconds(), name+"-ms")
		b.ReportMetric(pss(programs), name+"-PSS-MiB")
	}
	const programs = "lite-wasm lite-wasm-monitor"
	b.ReportMetric(0, "ns/op")
	for name, reuse := range map[string]int{"fresh": 1, "reused": 1000} {
		port++
		start(fmt.Sprintf(componentPod, name, reuse, port))
		load(name, url(), programs)
		s.Kubectl(b, "delete", "pod", name)
	}
	if _, err := exec.LookPath("wasmtime"); err == nil {
		box.Sh(b, fmt.Sprintf("wasmtime serve -Scli --addr 127.0.0.1:7000 %q >/dev/null 2>&1 &", file))
		h.Eventually(b, "wasmtime", func() error { return get("http://127.0.0.1:7000") })
		load("wasmtime", "http://127.0.0.1:7000", "wasmtime")
	} else {
		b.Log("wasmtime is not installed, so there is nothing to compare with")
	}

	var components, containers []time.Duration
	for i := range 50 {
		port++
		components = append(components, start(fmt.Sprintf(componentPod, fmt.Sprint("idle", i), 1, port)))
		if i < 9 {
			port++
			containers = append(containers, start(strings.NewReplacer("runtimeClassName: wasm,", "", "localhost/benched",
				`"busybox:1", command: [sh, -c, "echo >/tmp/index.html; exec httpd -f -h /tmp"]`).Replace(fmt.Sprintf(componentPod, "native", 1, port))))
			s.Kubectl(b, "delete", "pod", "native")
		}
	}
	b.ReportMetric(middle(components[:9]), "component-start-s")
	b.ReportMetric(middle(containers), "container-start-s")
	http.DefaultClient.CloseIdleConnections()
	box.Await(b, "! pidof lite-wasm")
	b.ReportMetric(pss(programs), "50-idle-PSS-MiB")
	b.ReportMetric(bench.ProcField(b, s.Cmd.Process.Pid, "smaps_rollup", "Pss")/1024, "lite-PSS-MiB")
	began := time.Now()
	_ = h.Must(http.Get(url())).Body.Close()
	b.ReportMetric(1000*time.Since(began).Seconds(), "waking-ms")
}
