package memory

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/lite/lite/pkg/status"
)

// refusalShown is how long status tells of a refusal. At the ceiling, what fits changes with every request.
const refusalShown = 10 * time.Second

// Ceiling is the most that lite may need before it takes on no more. The rest is for
// garbage between two collections, and for lite's code. It is 0 if the memory is unknown.
func (t *Tuner) Ceiling() int64 {
	if t.available == 0 {
		return 0
	}
	return max(t.available/2+16*mib, t.available*3/4-64*mib)
}

// Fits reports whether what lite needs is within a percentage of the Ceiling. It is cheap while the answer is yes.
func (t *Tuner) Fits(percent int64) bool {
	limit := t.Ceiling() / 100 * percent
	if limit == 0 || t.needed.Load() <= limit {
		return true
	}
	// What was live at the last collection may be garbage by now.
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.collected) > time.Second {
		runtime.GC()
		t.needed.Store(read().needed)
		t.collected = time.Now()
	}
	if t.needed.Load() <= limit {
		return true
	}
	if percent >= 100 {
		t.refused = time.Now()
	}
	return false
}

// Check has a problem if lite is at its ceiling, or has just been.
func (t *Tuner) Check(context.Context, *status.Report) []string {
	fits := t.Fits(100)
	t.mu.Lock()
	defer t.mu.Unlock()
	if fits && time.Since(t.refused) > refusalShown {
		return nil
	}
	return []string{fmt.Sprintf("lite is short of memory, and refuses new data and lists without a limit: it needs %d MiB, "+
		"and may take %d of the %d MiB "+
		"that the machine or its cgroup allows: delete objects, end clients that have stopped reading, or give it more",
		t.needed.Load()/mib, t.Ceiling()/mib, t.available/mib)}
}
