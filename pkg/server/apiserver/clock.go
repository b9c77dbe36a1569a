package apiserver

import (
	"time"

	"k8s.io/utils/clock"
)

// alignedClock is the watch caches' clock. Each cache has a timer of about a
// second for its bookmarks, jittered to spread a large cluster's load. Sixty
// of those are most of what wakes an idle process, so here they fire together.
type alignedClock struct{ clock.RealClock }

var firstTick = time.Now()

// align moves a wait of a second or more to the nearest whole second since the first.
func align(wait time.Duration) time.Duration {
	if wait < time.Second {
		return wait
	}
	now := time.Since(firstTick)
	return (now + wait).Round(time.Second) - now
}

func (c alignedClock) NewTimer(wait time.Duration) clock.Timer {
	return alignedTimer{c.RealClock.NewTimer(align(wait))}
}

type alignedTimer struct{ clock.Timer }

func (t alignedTimer) Reset(wait time.Duration) bool { return t.Timer.Reset(align(wait)) }
