package sources

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	clienttesting "k8s.io/client-go/testing"

	"github.com/lite/lite/pkg/bundle"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/oci/registries"
	"github.com/lite/lite/pkg/signing"
	"github.com/lite/lite/pkg/status"
)

func TestAdmit(t *testing.T) {
	at := func(second int64, signer string, rollout int) bundle.Info {
		return bundle.Info{Digest: fmt.Sprint("sha256:", second, signer, rollout), Created: time.Unix(second, 0), SignedBy: signer, Rollout: rollout}
	}
	for name, c := range map[string]struct {
		current *taken
		offered bundle.Info
		want    status.SourceState
	}{
		"newer":                          {&taken{Info: at(1, "k", 100)}, at(2, "k", 100), ""},
		"older":                          {&taken{Info: at(2, "k", 100)}, at(1, "k", 100), status.SourceRefused},
		"as old":                         {&taken{Info: at(2, "k", 99)}, at(2, "k", 100), status.SourceRefused},
		"older, by another key":          {&taken{Info: at(2, "k", 100)}, at(1, "l", 100), status.SourceRefused},
		"older, with no signatures":      {&taken{Info: at(2, "", 100)}, at(1, "", 100), ""},
		"an unsigned date binds nothing": {&taken{at(9, "", 100), true}, at(1, "k", 100), ""},
		"older than one brought by hand": {&taken{at(2, "", 100), true}, at(1, "", 100), status.SourceApplied},
		"staged for others":              {&taken{Info: at(1, "k", 100)}, at(2, "k", 39), status.SourceStaged},
		"staged up to this one":          {&taken{Info: at(1, "k", 100)}, at(2, "k", 40), ""},
		"staged, on a new device":        {nil, at(2, "k", 0), ""},
	} {
		if got := admit(c.offered, c.current, 40); got.state != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestTheGate(t *testing.T) {
	type look struct {
		second int
		web    Condition
		want   verdict
	}
	well, ill := Condition{}, Condition{Fault: "crashes"}
	for name, looks := range map[string][]look{
		"healthy":                {{2, well, undecided}, {31, well, undecided}, {32, well, passed}},
		"never healthy":          {{2, ill, undecided}, {299, ill, undecided}, {300, ill, failed}},
		"ready until it crashes": {{2, well, undecided}, {20, ill, undecided}, {33, well, undecided}, {300, ill, failed}},
		"restarts between looks": {{280, well, undecided}, {290, Condition{Restarts: 1}, undecided}, {295, Condition{Restarts: 1}, undecided}, {325, Condition{Restarts: 2}, failed}},
		"healthy just in time":   {{290, ill, undecided}, {299, well, undecided}, {310, well, undecided}, {329, well, passed}},
	} {
		g := gate{began: time.Unix(1, 0)}
		for _, l := range looks {
			h := Health{"web": l.web, "sick before": {"crashes", int32(l.second), true}}
			if got := g.judge(h, []string{"sick before", "sick before" + down}, time.Unix(int64(1+l.second), 0), 5*time.Minute); got != l.want {
				t.Errorf("%s: after %d s got %v, want %v", name, l.second, got, l.want)
			}
		}
	}
}

func TestWhatServedMustGoOnServing(t *testing.T) {
	for isDown, want := range map[bool]verdict{false: passed, true: failed} {
		g, h := gate{began: time.Unix(1, 0)}, Health{"web": {Fault: "a pod fits no node", Down: isDown}}
		g.judge(h, []string{"web"}, time.Unix(2, 0), time.Minute)
		if got := g.judge(h, []string{"web"}, time.Unix(61, 0), time.Minute); got != want {
			t.Errorf("down=%v: got %v", isDown, got)
		}
	}
}

// A crash may come between any two steps of taking a bundle. The record alone says which is applied.
func TestAStartFollowsTheRecord(t *testing.T) {
	registerMetrics()
	o := Options{Dir: t.TempDir(), Secrets: newSecrets(), Log: slog.New(slog.DiscardHandler)}
	files := newStore(o.Dir, "/site.tar")
	good, next := &taken{Info: bundle.Info{Digest: "sha256:aa"}}, &taken{Info: bundle.Info{Digest: "sha256:bb"}}
	add := func(b *taken) error {
		staged, err := files.stage()
		return cmp.Or(err, files.keep(staged, b))
	}
	for _, step := range []struct {
		name string
		do   func() error
		want *taken
	}{
		{"a first start", func() error { return nil }, nil},
		{"a good bundle", func() error { return cmp.Or(add(good), files.save(record{Good: good})) }, good},
		{"a download", func() error { _, err := files.stage(); return err }, good},
		{"a bundle with no record", func() error { return add(next) }, good},
		{"a record with no link", func() error { return cmp.Or(add(next), files.save(record{Good: good, Trial: &trial{taken: *next}})) }, next},
		{"a trial whose files are lost", func() error { return os.RemoveAll(filepath.Join(o.Dir, files.folder(next))) }, good},
	} {
		err := step.do()
		s, failed := newSource(t.Context(), o, "/site.tar", nil)
		if err := cmp.Or(err, failed); err != nil {
			t.Fatal(err)
		}
		if target, _ := os.Readlink(files.link()); target != files.folder(step.want) {
			t.Errorf("after %s: it shows %s", step.name, target)
		}
		s.store.tidy(s.record)
		if left, _ := filepath.Glob(filepath.Join(o.Dir, ".*-[no][el][wd]-*")); len(left) > 0 {
			t.Errorf("after %s: %v stay", step.name, left)
		}
	}
}

func TestPollsAreSpreadOut(t *testing.T) {
	s, seen := &source{interval: 5 * time.Minute}, map[time.Duration]bool{}
	for range 100 {
		wait := s.nextPoll()
		if seen[wait] = true; wait < 4*time.Minute || wait > 6*time.Minute {
			t.Fatal(wait)
		}
	}
	if s.failures = 1000; len(seen) < 50 || s.nextPoll() < 4*time.Minute {
		t.Errorf("%d different waits, and %v after many failures", len(seen), s.nextPoll())
	}
}

func newSecrets() corev1.SecretInterface { return fake.NewClientset().CoreV1().Secrets("kube-system") }

func TestANewLeaderNeverShowsAnEarlierBundle(t *testing.T) {
	registerMetrics()
	secrets, first, second := newSecrets(), t.TempDir(), t.TempDir()
	lead := func(dir string) *source {
		o := Options{Dir: dir, Secrets: secrets, Shared: true, Log: slog.New(slog.DiscardHandler)}
		s, err := newSource(t.Context(), o, "/site.tar", nil)
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	older := &taken{Info: bundle.Info{Digest: "sha256:aa", Created: time.Unix(1, 0), SignedBy: "k", Rollout: 100}}
	newer := &taken{Info: bundle.Info{Digest: "sha256:bb", Created: time.Unix(2, 0), SignedBy: "k", Rollout: 100}}
	s := lead(first)
	staged, err := s.store.stage()
	if err := cmp.Or(err, s.store.keep(staged, older), s.save(t.Context(), record{Good: older})); err != nil {
		t.Fatal(err)
	}
	s = lead(second)
	next := s.record
	next.Trial = &trial{taken: *newer}
	if err := s.save(t.Context(), next); err != nil {
		t.Fatal(err)
	}
	s = lead(first)
	if target, _ := os.Readlink(s.store.link()); target != s.store.folder(nil) {
		t.Errorf("it shows %s", target)
	}
	if got := admit(older.Info, s.record.current(), 1); got.state != status.SourceRefused {
		t.Errorf("the older bundle gets %+v", got)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestANewLeaderFetchesTheBundleToGoBackTo(t *testing.T) {
	registerMetrics()
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	address, keys := "oci://"+server.Listener.Addr().String()+"/site:stable", "../../../test/fleet/testdata/signer"
	push := func(second int64, signer *signing.Signer) *taken {
		var packed bytes.Buffer
		info := bundle.Info{Created: time.Unix(second, 0)}
		if err := bundle.Pack(&packed, t.TempDir(), info); err != nil {
			t.Fatal(err)
		}
		info.Digest = must(must(bundle.NewDestination(address, registries.Source{}, false)).Put(t.Context(), packed.Bytes(), info, signer))
		return &taken{Info: info}
	}
	signer := must(signing.ReadSigner(keys+".key", nil))
	good, onTrial, unsigned := push(1, signer), push(2, signer), push(3, nil)
	client := fake.NewClientset()
	lead := func() (*source, error) {
		return newSource(t.Context(), Options{
			Fleet: config.Fleet{PublicKeys: []string{keys + ".pub"}}, Dir: t.TempDir(), Secrets: client.CoreV1().Secrets("kube-system"),
			Shared: true, Log: slog.New(slog.DiscardHandler),
		}, config.Source(address), &sync.Mutex{})
	}
	for _, earlier := range []*taken{good, unsigned} {
		s := must(lead())
		if err := s.save(t.Context(), record{Serial: s.record.Serial, Good: earlier, Trial: &trial{taken: *onTrial}}); err != nil {
			t.Fatal(err)
		}
		s = must(lead())
		s.recall(t.Context())
		if target, _ := os.Readlink(s.store.link()); target != s.store.folder(onTrial) || s.store.has(earlier) != (earlier == good) {
			t.Errorf("it shows %s, and has lost %v", target, s.lost)
		}
	}

	client.PrependReactor("get", "secrets", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("down") })
	if _, err := lead(); err == nil {
		t.Error("it leads without knowing which bundle is applied")
	}
}
