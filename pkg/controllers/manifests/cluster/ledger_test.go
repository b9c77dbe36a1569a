package cluster

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestEntriesKeepTheirPage(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	ledger, longest := Ledger{Once: map[string]string{}, Server: "s"}, 0
	var pages Pages
	for round := range 12 {
		maps.DeleteFunc(ledger.Once, func(string, string) bool { return round >= 8 })
		for range 2000 {
			if key := fmt.Sprint(strings.Repeat("k", 300), r.IntN(5000)); r.IntN(3) == 0 || round == 11 {
				delete(ledger.Once, key)
			} else {
				ledger.Once[key] = fmt.Sprint(round % 10)
			}
		}
		next := pages.With(ledger)
		if joined := next.Ledger(); !maps.Equal(joined.Once, ledger.Once) || joined.Server != "s" || !next.With(ledger).Equal(next) {
			t.Fatalf("round %d: the pages do not hold the ledger, or do not come to rest", round)
		}
		for i, page := range pages {
			for key := range page.Once {
				if ledger.Once[key] != "" && (i >= len(next) || next[i].Once[key] == "") {
					t.Fatalf("round %d: an entry has left page %d, so a crash could lose it", round, i)
				}
			}
			if size := len(page.encode()); size > 2*ledgerPageSize {
				t.Fatalf("round %d: page %d has %d bytes", round, i, size)
			}
		}
		pages, longest = next, max(longest, len(next))
	}
	if longest < 4 || len(pages) != 1 {
		t.Errorf("there were at most %d pages, and %d are left", longest, len(pages))
	}
}
