package logging

import (
	"sync"
	"time"
)

const (
	repeatInterval = 15 * time.Minute
	maxKinds       = 256
)

// repeats lets each kind of error through once per interval, so that a fault
// that stays unfixed does not wear out the journal's flash.
type repeats struct {
	mu    sync.Mutex
	kinds map[string]*repeat
}

type repeat struct {
	logged  time.Time
	skipped int
}

// admit reports whether to log this kind now, and how many were skipped since it last was.
func (r *repeats) admit(kind string, now time.Time) (skipped int, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if seen := r.kinds[kind]; seen != nil {
		if now.Sub(seen.logged) < repeatInterval {
			seen.skipped++
			return 0, false
		}
		skipped = seen.skipped
	} else if r.kinds == nil || len(r.kinds) >= maxKinds {
		r.kinds = map[string]*repeat{}
	}
	r.kinds[kind] = &repeat{logged: now}
	return skipped, true
}
