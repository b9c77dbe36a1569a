// Package memory fits Go's collector to the machine, and hands memory back
// when work is done.
package memory

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lite/lite/pkg/status"
)

const (
	mib = 1 << 20
	// period is how often the Tuner looks for memory to hand back.
	period = 5 * time.Second
	// rest is the least time between releases under a steady, light load.
	rest = time.Minute
	// tightPercent is GOGC under Tighten.
	tightPercent = 30
)

// Tuner keeps the collector's settings in step with the heap.
type Tuner struct {
	log *slog.Logger
	// available is 0 if it is unknown.
	available int64
	// soft is the limit to keep to if the heap lets it, or 0 for none.
	soft       int64
	chosen     bool // by the user
	setPercent bool
	warned     atomic.Bool
	// tight and loose count the callers of Tighten and Loosen that have not finished.
	tight, loose atomic.Int32
	// needed is usage.needed at the last collection.
	needed atomic.Int64

	mu sync.Mutex
	// collected is when Fits last had to collect, and refused when it last found the ceiling reached.
	collected, refused time.Time
}

// Tune takes over the collector's settings, but for those that the user has set.
func Tune(log *slog.Logger) *Tuner {
	t := &Tuner{log: log, available: Available(os.DirFS("/")), chosen: os.Getenv("GOMEMLIMIT") != "", setPercent: os.Getenv("GOGC") == ""}
	// Half is left to lite's code, which is paged in from its file, and to whatever else runs.
	t.soft = t.available / 2
	if t.chosen {
		t.soft = debug.SetMemoryLimit(-1)
	}
	t.follow()
	return t
}

// Tighten collects more often until done is called. It is for work that makes objects which last among much more garbage.
// Go never moves an object, so the more garbage there is at a time, the more gaps stay for good.
func (t *Tuner) Tighten() (done func()) { return t.during(&t.tight) }

// Loosen lets even a large heap double, within the soft limit, until done is called. It is for short work that makes only garbage.
func (t *Tuner) Loosen() (done func()) { return t.during(&t.loose) }

func (t *Tuner) during(callers *atomic.Int32) (done func()) {
	callers.Add(1)
	t.adjust()
	return func() {
		callers.Add(-1)
		t.adjust()
	}
}

// follow adjusts the settings now, and after every collection.
func (t *Tuner) follow() {
	t.adjust()
	runtime.AddCleanup(new(*Tuner), (*Tuner).follow, t)
}

func (t *Tuner) adjust() {
	now := read()
	t.needed.Store(now.needed)
	switch {
	case !t.setPercent:
	case t.tight.Load() > 0:
		debug.SetGCPercent(tightPercent)
	case t.loose.Load() > 0:
		debug.SetGCPercent(100)
	default:
		debug.SetGCPercent(percent(now.live))
	}
	if t.soft > 0 {
		// Any closer to what is needed, the collector would run without pause and gain nothing.
		room := now.needed / 4
		// But garbage must not take what the ceiling leaves for lite's code.
		if ceiling := t.Ceiling(); ceiling > 0 {
			room = max(min(room, ceiling+ceiling/5-now.needed), now.needed/16)
		}
		debug.SetMemoryLimit(max(t.soft, now.needed+room))
	}
	if warning := t.warning(now.needed); warning != "" && !t.warned.Swap(true) {
		t.log.Warn(warning)
	}
}

func (t *Tuner) warning(needed int64) string {
	switch {
	case t.soft == 0 || needed <= t.soft:
		return ""
	case t.chosen:
		return fmt.Sprintf("lite needs %d MiB, so it cannot keep to the GOMEMLIMIT of %d MiB: raise that, or keep fewer objects",
			needed/mib+1, t.soft/mib)
	}
	return fmt.Sprintf("lite needs %d MiB, over half of the %d MiB that the machine or its cgroup allows: give it more, "+
		"or keep fewer objects", needed/mib+1, t.available/mib)
}

// Stats also returns a warning while the heap is over the soft limit.
func (t *Tuner) Stats() (status.Memory, string) {
	now, stats := read(), status.Memory{AvailableBytes: t.available}
	stats.UsedBytes = now.held
	if t.soft != math.MaxInt64 { // GOMEMLIMIT=off
		stats.SoftLimitBytes = t.soft
	}
	return stats, t.warning(now.needed)
}

// percent is GOGC. A small heap may double between collections, as by default,
// and a large one grows by less. That also leaves it less fragmented.
func percent(live int64) int { return int(min(max(100*64*mib/max(live, 1), 40), 100)) }

// Run hands memory back whenever the server has grown and then calmed down,
// until ctx ends. By itself, Go takes many minutes over that.
func (t *Tuner) Run(ctx context.Context) error {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	before, settled := read(), int64(0)
	var restUntil time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		// Both bounds grow with the heap, as the cost of collecting does.
		now := read()
		switch {
		case now.allocated-before.allocated > max(4*mib, now.live/16):
			restUntil = time.Time{}
		case now.held-settled > max(3*mib, settled/16) && time.Now().After(restUntil):
			// What pools hold outlives the first collection.
			runtime.GC()
			debug.FreeOSMemory()
			now = read()
			settled, restUntil = now.held, time.Now().Add(rest)
		}
		before, settled = now, min(settled, now.held)
	}
}

type usage struct {
	allocated int64 // ever
	live      int64 // on the heap, at the last collection
	needed    int64 // that, with stacks and the runtime's own
	held      int64 // from the system
}

func read() usage {
	samples := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"},
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/unused:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
	}
	metrics.Read(samples)
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	live, held, heap := value(1), value(2)-value(3), value(4)+value(5)+value(6)
	return usage{allocated: value(0), live: live, needed: held - heap + live, held: held}
}
