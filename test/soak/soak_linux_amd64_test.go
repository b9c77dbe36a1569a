// Package soak runs a whole site in 512 MiB through a seeded schedule of faults. `make soak` runs it for an hour.
package soak

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

var (
	length = flag.Duration("length", 2*time.Minute, "for how long new faults begin")
	seed   = flag.Uint64("seed", 1, "what picks their order and their details")
)

func TestASiteUnderFaults(t *testing.T) {
	h.ComponentTools(t)
	if !box.Enter(t, t.TempDir()) {
		return
	}
	s := newSite(t, rand.New(rand.NewPCG(*seed, 0)))
	s.settle()
	// A restart would hide a leak, so one process has to last through the second half of a long run.
	began, half := time.Now(), max(*length/2, min(*length, 10*time.Minute))
	first := s.endure(slices.Concat(restarts, mishaps), began, half)
	second := s.endure(mishaps, began, *length)
	expectNoGrowth(t, first, second)
}

// endure strikes with each fault once before any comes again, and returns what the site used after each.
func (s *site) endure(faults []fault, began time.Time, until time.Duration) (used []usage) {
	for deck := []fault{}; time.Since(began) < until && !s.Failed(); deck = deck[1:] {
		if len(deck) == 0 {
			deck = slices.Clone(faults)
			s.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		s.Logf("%v: %s", time.Since(began).Round(time.Second), deck[0].name)
		deck[0].strike(s)
		struck := time.Now()
		s.settle()
		took := time.Since(struck).Round(time.Second)
		used = append(used, s.usage())
		s.Logf("  well after %v, with the writes %+v; %+v", took, s.client.count(), used[len(used)-1])
	}
	return used
}
