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
	slow  bool
}

// Fail puts the next try off for twice as long as the last time.
func (b *Backoff) Fail(now time.Time) {
	b.delay = min(max(2*b.delay, firstDelay), maxDelay)
	b.At = now.Add(b.delay)
}

// FailAfter is Fail for a try that holds up other work. One that hangs until its
// timeout gets at most a tenth of the time.
func (b *Backoff) FailAfter(began, now time.Time) {
	took := now.Sub(began)
	b.delay, b.slow = max(b.delay, 5*took), took > time.Second
	b.Fail(now)
}

// Hurry makes the next try due at once, unless the last one was slow.
func (b *Backoff) Hurry() {
	if !b.slow {
		*b = Backoff{}
	}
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
