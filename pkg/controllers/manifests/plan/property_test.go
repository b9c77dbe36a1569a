package plan

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/manifest/source"
)

const worlds = 5000

var (
	somePaths = []string{"a.yaml", "b.yaml", "sub/c.yaml"}
	someKeys  = []parse.Key{
		cm("a"), cm("b"), cm("c"), cm("d"), {Kind: configMapKind, Namespace: "shop", Name: "e"},
		{Kind: claimKind, Namespace: "shop", Name: "claim"}, {Kind: parse.Namespace, Name: "shop"},
	}
)

// world makes directories and a cluster that have nothing to do with each other.
func world(seed uint64) ([]source.Dir, Input, *rand.Rand) {
	r := rand.New(rand.NewPCG(seed, 0))
	chance := func(percent int) bool { return r.IntN(100) < percent }
	in := Input{Live: map[parse.Key]Live{}, Holds: map[string]Reason{}, Quiet: time.Duration(r.IntN(60)) * time.Second}
	dirs := []source.Dir{dir("/l"), dir("/m")}
	for i := range dirs {
		if chance(10) {
			in.Holds[dirs[i].Path] = Restored
		}
		if chance(5) {
			dirs[i].Err = fs.ErrNotExist
			continue
		}
		for _, path := range somePaths {
			f := file(path, slices.DeleteFunc(slices.Clone(someKeys), func(parse.Key) bool { return chance(85) })...)
			if chance(3) {
				f = broken(path)
			} else if chance(3) {
				f.Content = source.FromBytes(nil)
			}
			f.Skipped = chance(8)
			if chance(60) {
				dirs[i].Files = append(dirs[i].Files, f)
			}
		}
	}
	for _, key := range someKeys {
		if chance(80) {
			in.Live[key] = Live{
				Origin:  Origin{[]string{"/l", "/m", "/m", "/old"}[r.IntN(4)], somePaths[r.IntN(len(somePaths))]},
				Created: chance(85),
				Prune:   []string{"", "", "true", "false"}[r.IntN(4)],
			}
		}
	}
	in.Declared = Declare(dirs, scope)
	return dirs, in, r
}

// whyNot restates the manual's rules on deletion, apart from the planner.
func whyNot(key parse.Key, dirs []source.Dir, in Input) string {
	live := in.Live[key]
	switch {
	case !live.Created:
		return "lite did not create it"
	case live.Prune == "false", key.Kind != configMapKind && live.Prune != "true" && !in.ConfirmedProtected:
		return "it is protected"
	}
	for _, d := range dirs {
		for _, f := range d.Files {
			switch {
			case slices.ContainsFunc(f.Objects, func(o parse.Object) bool { return o.Key == key }):
				return "a file has it"
			case key.Kind == parse.Namespace && slices.ContainsFunc(f.Objects, func(o parse.Object) bool {
				return o.Key.Namespace == key.Name
			}):
				return "a file has an object in it"
			case (Origin{d.Path, f.Path}) == live.Origin && (f.Skipped || f.Opaque):
				return "its file cannot be trusted"
			case f.Opaque && !in.Confirmed:
				return "it may have moved"
			}
		}
	}
	home := slices.IndexFunc(dirs, func(d source.Dir) bool { return d.Path == live.Origin.Dir })
	switch {
	case in.Confirmed:
		return ""
	case home < 0 || dirs[home].Err != nil || in.Holds[live.Origin.Dir] != "":
		return "its directory is held"
	case in.Quiet < 5*time.Second, in.Quiet < 30*time.Second && len(dirs[home].Files) == 0:
		return "it is too early"
	}
	return ""
}

func TestDeletionFollowsTheRules(t *testing.T) {
	deleted := 0
	for seed := range uint64(worlds) {
		dirs, in, r := world(seed)
		in.Confirmed = r.IntN(4) == 0
		in.ConfirmedProtected = in.Confirmed && r.IntN(2) == 0
		p := Decide(in)
		deleted += len(p.Delete)
		for key := range in.Live {
			reason, deletes := whyNot(key, dirs, in), slices.Contains(p.Delete, key)
			if deletes && reason != "" {
				t.Fatalf("seed %d: %s is deleted although %s", seed, key, reason)
			}
			if !deletes && reason == "" && key.Kind != parse.Namespace {
				t.Fatalf("seed %d: %s stays for no reason: %s", seed, key, show(p))
			}
			if key.Namespace == "shop" && !deletes && slices.Contains(p.Delete, someKeys[len(someKeys)-1]) {
				t.Fatalf("seed %d: %s goes with its namespace: %s", seed, key, show(p))
			}
		}
	}
	if deleted < worlds/4 {
		t.Errorf("only %d deletions were checked", deleted)
	}
}

func TestEveryObjectHasOneFate(t *testing.T) {
	for seed := range uint64(worlds) {
		_, in, _ := world(seed)
		in.Quiet = time.Hour
		p := Decide(in)
		fates := slices.Concat(p.Delete, p.Release, slices.Collect(maps.Keys(in.Duplicates)))
		for _, target := range p.Apply {
			fates = append(fates, target.Key)
		}
		for _, held := range p.Held {
			fates = append(fates, held.Key)
		}
		counts := map[parse.Key]int{}
		for _, key := range fates {
			counts[key]++
		}
		for _, key := range someKeys {
			if _, live := in.Live[key]; counts[key] > 1 || counts[key] == 0 && (live || in.ByKey[key] != nil) {
				t.Fatalf("seed %d: %s has %d fates: %s", seed, key, counts[key], show(p))
			}
		}
	}
}

// A crash after any step of a plan leads to the same end as no crash.
func TestPlansConvergeFromAnyStep(t *testing.T) {
	// carryOut does up to limit steps, and returns how many it did.
	carryOut := func(in Input, limit int) int {
		p, steps := Decide(in), 0
		for _, target := range p.Apply {
			if live, exists := in.Live[target.Key]; steps < limit && live.Origin != target.Origin {
				in.Live[target.Key] = Live{Origin: target.Origin, Created: live.Created || !exists}
				steps++
			}
		}
		for _, key := range slices.Concat(p.Release, p.Delete) {
			if steps < limit {
				delete(in.Live, key)
				steps++
			}
		}
		return steps
	}
	const all = 100
	for seed := range uint64(worlds) {
		_, whole, r := world(seed)
		_, crashed, _ := world(seed)
		carryOut(crashed, r.IntN(4))
		for _, in := range []Input{whole, crashed} {
			// A namespace goes only after its released contents have.
			carryOut(in, all)
			carryOut(in, all)
			if carryOut(in, all) != 0 {
				t.Fatalf("seed %d: the plan does not come to rest", seed)
			}
		}
		if !maps.Equal(whole.Live, crashed.Live) {
			t.Fatalf("seed %d:\n%v\n%v", seed, whole.Live, crashed.Live)
		}
	}
}

func TestFileOrderDecidesNothing(t *testing.T) {
	outcome := func(p Plan) string {
		var applied []string
		for _, target := range p.Apply {
			applied = append(applied, fmt.Sprint(target.Key, target.Origin))
		}
		slices.Sort(applied)
		return fmt.Sprint(applied, p.Delete, p.Release, len(p.Held), p.Wait)
	}
	for seed := range uint64(worlds) {
		dirs, in, _ := world(seed)
		want := outcome(Decide(in))
		for _, d := range dirs {
			slices.Reverse(d.Files)
		}
		in.Declared = Declare(dirs, scope)
		p := Decide(in)
		if got := outcome(p); got != want {
			t.Fatalf("seed %d:\n got %s\nwant %s", seed, got, want)
		}
		if !slices.IsSortedFunc(p.Apply, func(a, b *Target) int { return Rank(a.Key.Kind) - Rank(b.Key.Kind) }) {
			t.Fatalf("seed %d: out of order: %s", seed, show(p))
		}
	}
}
