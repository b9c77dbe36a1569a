package cluster

import "time"

const (
	firstDelay = 100 * time.Millisecond
	maxDelay   = 5 * time.Minute
)

// Backoff spaces out the retries of one thing. The zero value is due at once.
type Backoff struct {
	// At is the time of the next try.
	At    time.Time
	delay time.Duration
}

// Fail puts the next try off for twice as long as the last time.
func (b *Backoff) Fail(now time.Time) {
	b.delay = min(max(2*b.delay, firstDelay), maxDelay)
	b.At = now.Add(b.delay)
}

// Due reports whether it is time for the next try.
func (b *Backoff) Due(now time.Time) bool { return !now.Before(b.At) }

// Earliest returns the earlier of two times, where the zero time means never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
