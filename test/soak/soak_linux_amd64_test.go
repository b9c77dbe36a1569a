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
	used := []usage{s.usage()}
	// Each fault comes once before any comes again.
	var deck []fault
	for began := time.Now(); time.Since(began) < *length && !t.Failed(); deck = deck[1:] {
		if len(deck) == 0 {
			deck = slices.Clone(faults)
			s.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		t.Logf("%v: %s", time.Since(began).Round(time.Second), deck[0].name)
		deck[0].strike(s)
		struck := time.Now()
		s.settle()
		used = append(used, s.usage())
		t.Logf("  well after %v, with %d writes; %+v", time.Since(struck).Round(time.Second), s.client.count(), used[len(used)-1])
	}
	expectNoGrowth(t, used)
}

type usage struct{ MemoryMiB, Goroutines, DiskMiB int }

// expectNoGrowth compares the least of the run's second quarter with the least of its last. The first fills what is bounded, such as
// the backups, and the least leaves out what one fault takes for a while.
func expectNoGrowth(t *testing.T, used []usage) {
	quarter := len(used) / 4
	if quarter < len(faults)/2 {
		t.Logf("%d faults are too few to show growth", len(used)-1)
		return
	}
	for name, of := range map[string]func(usage) int{
		"memory": func(u usage) int { return u.MemoryMiB }, "goroutines": func(u usage) int { return u.Goroutines },
		"disk": func(u usage) int { return u.DiskMiB },
	} {
		least := func(some []usage) int { return of(slices.MinFunc(some, func(a, b usage) int { return of(a) - of(b) })) }
		if early, late := least(used[quarter:2*quarter]), least(used[len(used)-quarter:]); late > early*5/4 {
			t.Errorf("the use of %s has grown from %d to %d", name, early, late)
		}
	}
}
