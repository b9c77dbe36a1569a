package footprint

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

const helloSource = "manifests/examples/wasm/hello"

func middle(times []time.Duration) float64 {
	return slices.Sorted(slices.Values(times))[len(times)/2].Seconds()
}

// BenchmarkWasm measures the example service as a module, and as a native CGI program in a container.
func BenchmarkWasm(b *testing.B) {
	if !box.Enter(b, b.TempDir()) {
		return
	}
	code := h.BuildWasm(b, helloSource, filepath.Join(box.Data.Images(), "hello.wasm"))
	box.Sh(b, fmt.Sprintf("go build -C %q -buildvcs=false -ldflags '-s -w' -o /run/hello ./%s", h.Root(), helloSource))
	native := box.Busybox(b, "native:1")
	native.Layers = append(native.Layers, box.Layer{"/www/cgi-bin/hello": {Mode: 0o755, Content: h.Must(os.ReadFile("/run/hello"))}}.Tar())
	box.WriteArchive(b, filepath.Join(box.Data.Images(), "native.tar"), native)
	s := box.Start(b)

	const url = "http://10.42.0.1:%d/cgi-bin/hello"
	port := int32(8000)
	start := func(wasm bool) time.Duration {
		port++
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "hello"},
			Spec: corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(1)), Containers: []corev1.Container{{
				Name: "main", Image: "native:1", Command: []string{"httpd", "-f", "-h", "/www"},
				Ports: []corev1.ContainerPort{{ContainerPort: 80, HostPort: port}},
			}}}}
		if c := &pod.Spec.Containers[0]; wasm {
			pod.Spec.RuntimeClassName, c.Image, c.Command = new("wasm"), "localhost/hello", nil
		}
		began := time.Now()
		h.Must(s.Client.CoreV1().Pods("default").Create(b.Context(), pod, metav1.CreateOptions{}))
		h.Eventually(b, "an answer", func() error { return get(fmt.Sprintf(url, port)) })
		return time.Since(began)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(start(true).Seconds(), "uncompiled-start-s")
	var modules, containers []time.Duration
	for range 9 {
		s.Kubectl(b, "delete", "pod/hello")
		containers = append(containers, start(false))
		s.Kubectl(b, "delete", "pod/hello")
		modules = append(modules, start(true))
	}
	b.ReportMetric(middle(modules), "module-start-s")
	b.ReportMetric(middle(containers), "container-start-s")

	// Turns are taken, so that both meet the same conditions.
	instantiate := bareInstance(b, code)
	var requests, instances []time.Duration
	for range 500 {
		began := time.Now()
		response := h.Must(http.Get(fmt.Sprintf(url, port)))
		if page := string(h.Must(io.ReadAll(response.Body))); response.Body.Close() != nil || !strings.HasPrefix(page, "Hello") {
			b.Fatal(page)
		}
		between := time.Now()
		instantiate()
		requests, instances = append(requests, between.Sub(began)), append(instances, time.Since(between))
	}
	b.ReportMetric(1000*middle(requests), "request-ms")
	b.ReportMetric(1000*middle(instances), "bare-instance-ms")

	http.DefaultClient.CloseIdleConnections()
	box.Await(b, "! pidof lite-wasm")
	pod := &cluster{b: b}
	for pid := range strings.FieldsSeq(box.Sh(b, "pidof lite-wasm-monitor")) {
		pod.processes = append(pod.processes, &h.Server{Cmd: &exec.Cmd{Process: h.Must(os.FindProcess(h.Must(strconv.Atoi(pid))))}})
	}
	cpu := pod.cpu()
	time.Sleep(*settle)
	b.ReportMetric(100*(pod.cpu()-cpu).Seconds()/settle.Seconds(), "idle-CPU-%")
	b.ReportMetric(pod.sum(pod.processes, "status", "RssAnon")/1024, "idle-RssAnon-MiB")
}

// bareInstance returns a function that runs the module once for a request, with wazero's defaults and no server.
func bareInstance(b *testing.B, code []byte) func() {
	runtime := wazero.NewRuntime(b.Context())
	wasi_snapshot_preview1.MustInstantiate(b.Context(), runtime)
	compiled := h.Must(runtime.CompileModule(b.Context(), code))
	config := wazero.NewModuleConfig().WithName("").WithArgs("hello").WithEnv("REQUEST_METHOD", "GET").WithEnv("SERVER_PROTOCOL",
		"HTTP/1.1").WithEnv("REQUEST_URI", "/")
	return func() {
		var page strings.Builder
		if err := h.Must(runtime.InstantiateModule(b.Context(), compiled, config.WithStdout(&page))).Close(b.Context()); err != nil ||
			!strings.Contains(page.String(), "Hello") {
			b.Fatal(err, page.String())
		}
	}
}
