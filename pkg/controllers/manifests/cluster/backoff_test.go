package cluster

import (
	"testing"
	"time"
)

func TestBackoff(t *testing.T) {
	now := time.Now()
	var b Backoff
	for _, want := range []time.Duration{firstDelay, 2 * firstDelay, 4 * firstDelay} {
		b.FailAfter(now, now)
		if b.At.Sub(now) != want || b.Due(now) {
			t.Fatalf("the next try is in %v, want %v", b.At.Sub(now), want)
		}
	}
	b.Hurry()
	if !b.Due(now) {
		t.Error("a quick try cannot be hurried")
	}

	b.FailAfter(now.Add(-10*time.Second), now)
	b.Hurry()
	if b.At.Sub(now) != 100*time.Second {
		t.Errorf("a try that hung for 10 s is repeated in %v", b.At.Sub(now))
	}
	for range 100 {
		b.Fail(now)
	}
	if b.At.Sub(now) != maxDelay {
		t.Errorf("the delay grows to %v", b.At.Sub(now))
	}
}
