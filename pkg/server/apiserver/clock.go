package apiserver

import (
	"time"

	"k8s.io/utils/clock"
)

// sharedBeat is the watch caches' clock. Each cache has a timer of about a
// second for its bookmarks, jittered to spread a large cluster's load. Sixty
// of those are most of what wakes an idle process, so here they fire together.
type sharedBeat struct{ clock.RealClock }

var firstBeat = time.Now()

// toBeat moves a wait of a second or more to the nearest whole second since the first.
func toBeat(wait time.Duration) time.Duration {
	if wait < time.Second {
		return wait
	}
	now := time.Since(firstBeat)
	return (now + wait).Round(time.Second) - now
}

func (c sharedBeat) NewTimer(wait time.Duration) clock.Timer {
	return beatTimer{c.RealClock.NewTimer(toBeat(wait))}
}

type beatTimer struct{ clock.Timer }

func (t beatTimer) Reset(wait time.Duration) bool { return t.Timer.Reset(toBeat(wait)) }
