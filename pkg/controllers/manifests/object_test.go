package manifests

import (
	"slices"
	"testing"
	"time"

	"github.com/lite/lite/pkg/controllers/manifests/plan"
)

func TestFightBacksOffAndEnds(t *testing.T) {
	ours, theirs := plan.Live{UID: "u", Fields: "all"}, plan.Live{UID: "u", Fields: "fewer"}
	now := time.Now()
	var (
		o     object
		waits []int
	)
	o.succeed(ours, now)
	for range 15 {
		now = now.Add(time.Second)
		o.checkDrift(theirs, now)
		wait := max(0, o.repairAfter.Sub(now))
		waits, now = append(waits, int(wait.Seconds())), now.Add(wait)
		// Waiting for longer than the calm does not end the fight.
		o.checkDrift(theirs, now)
		o.succeed(ours, now)
	}
	if want := []int{0, 0, 0, 0, 0, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300}; !slices.Equal(waits, want) {
		t.Errorf("waited %v seconds, want %v", waits, want)
	}
	o.checkDrift(ours, now.Add(driftWindow))
	if o.contested() || !o.applied {
		t.Errorf("after a calm minute: %+v", o)
	}
}
