package harness

import (
	"slices"
	"testing"
	"time"
)

// ReportTimes reports the median and the slowest of times that a benchmark
// took itself, in place of the mean that includes its set-up.
func ReportTimes(b *testing.B, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds(), "median-s")
	b.ReportMetric(times[len(times)-1].Seconds(), "max-s")
}
