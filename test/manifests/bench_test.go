package manifests

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lite/lite/pkg/controllers/manifests"
)

// BenchmarkDirectory measures directories of files with ten 1 KiB ConfigMaps each.
// The rate limit is lifted, as it would otherwise be all that is measured.
func BenchmarkDirectory(b *testing.B) {
	for _, count := range []int{100, 1000} {
		b.Run(fmt.Sprintf("objects=%d", 10*count), func(b *testing.B) {
			for b.Loop() {
				measure(b, count)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func benchFile(i int, first string) string {
	text := configMap(fmt.Sprintf("c%d-0", i), first)
	for j := 1; j < 10; j++ {
		text += configMap(fmt.Sprintf("c%d-%d", i, j), strings.Repeat("x", 1024))
	}
	return text
}

func measure(b *testing.B, count int) {
	c := prepare(b, nil)
	c.flags = append(c.flags, "--kube-api-qps=-1")
	c.boot()
	all := files{}
	for i := range count {
		all[fmt.Sprintf("%d.yaml", i)] = benchFile(i, "v")
	}
	began := time.Now()
	c.write(all)
	for c.Status(b).Manifests.Applied < 10*count {
		time.Sleep(100 * time.Millisecond)
	}
	b.ReportMetric(time.Since(began).Seconds(), "apply-s")
	for records := 0; records < count; time.Sleep(time.Second) {
		list, err := c.Client.CoreV1().ConfigMaps("kube-system").List(b.Context(),
			metav1.ListOptions{LabelSelector: "lite.internal/manifests"})
		c.must(err)
		records = len(list.Items)
	}

	median := func(act func(round string) (want string)) float64 {
		var times []float64
		for round := range 5 {
			time.Sleep(500 * time.Millisecond)
			began := time.Now()
			c.await("cm/c0-0", "data.k", act(fmt.Sprint(round)))
			times = append(times, float64(time.Since(began).Milliseconds()))
		}
		slices.Sort(times)
		return times[len(times)/2]
	}
	b.ReportMetric(median(func(round string) string {
		c.write(files{"0.yaml": benchFile(0, round)})
		return round
	}), "edit-ms")
	last := field(c.get("cm/c0-0"), "data.k")
	b.ReportMetric(median(func(string) string {
		c.patch("cm/c0-0", `{"data": {"k": "drift"}}`)
		return last
	}), "repair-ms")

	// A second controller, in this process, finds everything in place as one does
	// after a restart, and its memory can be told from the API server's.
	time.Sleep(time.Second)
	before := liveHeap()
	controller, err := manifests.New(manifests.Options{Dirs: []string{c.dir}, REST: c.REST, Log: slog.New(slog.DiscardHandler)})
	c.must(err)
	ctx, cancel := context.WithCancel(b.Context())
	done := make(chan error, 1)
	began = time.Now()
	go func() { done <- controller.Run(ctx) }()
	<-controller.Ready()
	b.ReportMetric(time.Since(began).Seconds(), "restart-s")
	b.ReportMetric((liveHeap()-before)/(1<<20), "heap-MiB")
	cancel()
	c.must(<-done)
}

func liveHeap() float64 {
	// The second collection empties the pools.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
