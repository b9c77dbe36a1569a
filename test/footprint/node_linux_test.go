package footprint

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

// BenchmarkNode measures what --node=local adds to an idle server, and how soon a dropped file serves.
func BenchmarkNode(b *testing.B) {
	if !box.Enter(b, b.TempDir()) {
		return
	}
	box.WriteArchive(b, filepath.Join(box.Data.Images(), "busybox.tar"), box.Busybox(b, "busybox:1.37"))
	example := string(h.Must(os.ReadFile(filepath.Join(h.Root(), "manifests/examples/web.yaml"))))
	plain := &cluster{b: b, processes: []*h.Server{h.Start(b)}}
	began := time.Now()
	node := &cluster{b: b, processes: []*h.Server{box.Start(b)}}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(time.Since(began).Seconds(), "first-start-s")
	pid := h.Must(strconv.Atoi(box.Sh(b, "pidof containerd")))
	containerd := &cluster{b: b, processes: []*h.Server{{Cmd: &exec.Cmd{Process: h.Must(os.FindProcess(pid))}}}}

	// All are measured over the same minutes, and so under the same conditions.
	idle := func(all map[string]*cluster) {
		time.Sleep(*settle)
		const minutes = 3
		for name, c := range all {
			cpu, written := c.cpu(), c.sum(c.processes, "io", "write_bytes")
			defer func() {
				b.ReportMetric(c.sum(c.processes, "status", "RssAnon")/1024, name+"-RssAnon-MiB")
				b.ReportMetric(100*(c.cpu()-cpu).Seconds()/(minutes*settle.Seconds()), name+"-CPU-%")
				b.ReportMetric((c.sum(c.processes, "io", "write_bytes")-written)/1e6/(minutes*settle.Hours()/24), name+"-MB/day")
			}()
		}
		time.Sleep(minutes * *settle)
	}
	plain.use()
	node.use()
	idle(map[string]*cluster{"none": plain, "local": node, "containerd": containerd})

	var times []time.Duration
	for range 5 {
		began := time.Now()
		file := h.WriteFile(b, filepath.Join(box.Data.Manifests(), "web.yaml"), example)
		h.Eventually(b, "an answer", func() error { return get("http://10.42.0.1:8080") })
		times = append(times, time.Since(began))
		if err := os.Remove(file); err != nil {
			b.Fatal(err)
		}
		node.kubectl("delete", "--cascade=foreground", "deployment/web", "service/web", "pvc/web")
	}
	h.ReportTimes(b, times)
}
