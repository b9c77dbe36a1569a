package soak

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

type usage struct{ PID, MemoryMiB, HeapMiB, Goroutines, Files, DiskMiB int }

func (s *site) usage() (u usage) {
	s.until("the status and the metrics", func() error {
		r, statusErr := s.client.status()
		text, err := s.client.get("/metrics")
		if err := errors.Join(statusErr, err); err != nil {
			return err
		}
		parser := expfmt.NewTextParser(model.UTF8Validation)
		metrics := h.Must(parser.TextToMetricFamilies(bytes.NewReader(text)))
		gauge := func(name string) int { return int(metrics[name].Metric[0].Gauge.GetValue()) }
		u = usage{
			PID: r.PID, MemoryMiB: int(r.Memory.UsedBytes >> 20), HeapMiB: gauge("go_gc_heap_live_bytes") >> 20,
			Goroutines: gauge("go_goroutines"), Files: gauge("process_open_fds"),
		}
		return nil
	})
	u.DiskMiB = h.Must(strconv.Atoi(strings.TrimSpace(box.Sh(s, "df -m --output=used "+s.disk+" | tail -n 1"))))
	return u
}

// expectNoGrowth takes the uses of the run's two halves. It compares the least use in a round of faults, which leaves out what one of
// them takes for a while. The first half, and a process's first round, fill what is bounded, such as the backups and the caches.
func expectNoGrowth(t *testing.T, first, second []usage) {
	if i := slices.IndexFunc(second, func(u usage) bool { return u.PID != first[len(first)-1].PID }); i >= 0 {
		t.Errorf("lite has ended by itself, in fault %d of the second half", i+1)
	}
	round := len(mishaps)
	if len(first) < round || len(second) < 3*round {
		t.Logf("%d faults are too few to show growth", len(first)+len(second))
		return
	}
	settled, last := second[round:2*round], second[len(second)-round:]
	for _, limit := range []struct {
		name    string
		of      func(usage) int
		from    []usage
		percent int
	}{
		{"memory", func(u usage) int { return u.MemoryMiB }, settled, 25},
		{"live heap", func(u usage) int { return u.HeapMiB }, settled, 10},
		{"goroutines", func(u usage) int { return u.Goroutines }, settled, 2},
		{"open files", func(u usage) int { return u.Files }, settled, 10},
		{"disk", func(u usage) int { return u.DiskMiB }, first[len(first)-round:], 25},
	} {
		least := func(some []usage) int {
			return limit.of(slices.MinFunc(some, func(a, b usage) int { return limit.of(a) - limit.of(b) }))
		}
		early, late := least(limit.from), least(last)
		if t.Logf("%s: from %d to %d", limit.name, early, late); late*100 > early*(100+limit.percent) {
			t.Errorf("the use of %s has grown by over %d %%", limit.name, limit.percent)
		}
	}
}
