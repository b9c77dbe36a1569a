package server

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lite/lite/pkg/datadir"
	h "github.com/lite/lite/test/harness"
)

// launch returns once the server has printed its last line, and says how long that took.
func launch(b *testing.B, dir datadir.Dir) (*h.Server, time.Duration) {
	cmd, began := h.ServerCommand(b, dir), time.Now()
	s := h.Launch(b, dir, cmd)
	h.Eventually(b, "ready", s.LogHas("export KUBECONFIG"))
	took := time.Since(began)
	s.WaitReady(b)
	return s, took
}

func BenchmarkLifecycle(b *testing.B) {
	used := datadir.Dir(b.TempDir())
	h.StartIn(b, used).Stop(b)
	for _, c := range []struct {
		name string
		run  func(*testing.B) time.Duration
	}{
		{"first start", func(b *testing.B) time.Duration {
			s, took := launch(b, datadir.Dir(b.TempDir()))
			s.Stop(b)
			return took
		}},
		{"restart", func(b *testing.B) time.Duration {
			s, took := launch(b, used)
			s.Stop(b)
			return took
		}},
		{"stop with 100 watches", func(b *testing.B) time.Duration {
			s, _ := launch(b, used)
			for range 100 {
				h.Must(s.Client.CoreV1().Pods("").Watch(b.Context(), metav1.ListOptions{}))
			}
			began := time.Now()
			s.Stop(b)
			return time.Since(began)
		}},
		{"refusing a bad argument", func(b *testing.B) time.Duration {
			began := time.Now()
			h.Run(b, h.ServerCommand(b, used, "--kube-apiserver-arg=nope=1")).Expect(b, 2)
			return time.Since(began)
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			var times []time.Duration
			for b.Loop() {
				times = append(times, c.run(b))
			}
			h.ReportTimes(b, times)
		})
	}
}

// BenchmarkIdle watches an empty cluster from two minutes after its start.
func BenchmarkIdle(b *testing.B) {
	s, _ := launch(b, datadir.Dir(b.TempDir()))
	proc := func(file string) string {
		return string(h.Must(os.ReadFile(fmt.Sprintf("/proc/%d/%s", s.Cmd.Process.Pid, file))))
	}
	field := func(file, name string) (value float64) {
		_, rest, _ := strings.Cut(proc(file), "\n"+name+":")
		h.Must(fmt.Sscan(rest, &value))
		return value
	}
	cpuSeconds := func() float64 {
		var user, system float64
		h.Must(fmt.Sscan(strings.Join(strings.Fields(proc("stat"))[13:15], " "), &user, &system))
		return (user + system) / 100
	}
	time.Sleep(2 * time.Minute)
	cpu, written := cpuSeconds(), field("io", "write_bytes")
	for b.Loop() {
		time.Sleep(10 * time.Second)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((cpuSeconds()-cpu)/b.Elapsed().Seconds()*100, "%core")
	b.ReportMetric((field("io", "write_bytes")-written)/b.Elapsed().Minutes(), "written-B/min")
	b.ReportMetric(field("status", "RssAnon")/1024, "RssAnon-MiB")
	b.ReportMetric(field("status", "VmRSS")/1024, "VmRSS-MiB")
}
