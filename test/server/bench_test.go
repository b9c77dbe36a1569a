package server

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lite/lite/pkg/datadir"
	h "github.com/lite/lite/test/harness"
)

func BenchmarkLifecycle(b *testing.B) {
	used := datadir.Dir(b.TempDir())
	h.StartIn(b, used).Stop(b)
	for _, c := range []struct {
		name string
		run  func(*testing.B) time.Duration
	}{
		{"stop with 100 watches", func(b *testing.B) time.Duration {
			s := h.StartIn(b, used)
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
