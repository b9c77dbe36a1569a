package harness

import (
	"fmt"
	"testing"
	"time"
)

// ExpectStill lets a value settle, which it has once it has not changed for that long. It then has one window in which it
// must not change at all. With further tries, whatever recurs a little less often than the window would pass.
func ExpectStill[T comparable](t testing.TB, what string, settle, window time.Duration, read func() T) {
	t.Helper()
	value, changed := read(), time.Now()
	Eventually(t, what+" to settle", func() error {
		time.Sleep(settle / 10)
		if now := read(); now != value {
			value, changed = now, time.Now()
		}
		if time.Since(changed) < settle {
			return fmt.Errorf("it is now %v", value)
		}
		return nil
	})
	time.Sleep(window)
	if now := read(); now != value {
		t.Errorf("%s went from %v to %v in %v", what, value, now, window)
	}
}
