//go:build linux

package guest

import "testing"

func TestAnIdleCollectionAndAnInstanceNeverOverlap(t *testing.T) {
	c := &collector{ended: make(chan struct{}, 1)}
	end := c.during()
	c.ifIdle(func() { t.Error("collected while an instance ran") })
	end()
	collected := c.ifIdle(func() {
		if c.running.TryRLock() {
			t.Error("an instance could begin during the collection")
		}
	})
	if !collected {
		t.Error("did not collect when idle")
	}
}
