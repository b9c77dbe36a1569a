package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lite/lite/pkg/pki"
	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/stores"
)

func TestTheLeaderIsKilledUnderLoad(t *testing.T) {
	onEach(t, stores.Options{}, func(t *testing.T, store *stores.Store) {
		a, b := launch(t, store.Flags...), launch(t, store.Flags...)
		store.Start() // so both make their first start at once
		a.WaitReady(t)
		b.WaitReady(t)
		if !bytes.Equal(h.Must(os.ReadFile(pki.In(a.Dir.PKI()).ServerCA.Cert)), h.Must(os.ReadFile(pki.In(b.Dir.PKI()).ServerCA.Cert))) {
			t.Fatal("the servers have different authorities")
		}
		if got := h.WhoAmI(t, b.WithToken(strings.TrimSpace(a.Kubectl(t, "create", "token",
			"default")))); got != "system:serviceaccount:default:default" {
			t.Errorf("one server takes the other's token for %q", got)
		}
		h.Run(t, h.ServerCommand(t, h.NewDir(t), store.With("--cluster-secret=another-secret-altogether")...)).Expect(t,
			2, "cluster-secret")

		leader, standby := awaitLeader(t, a, b)
		writes := startLoad(t, a, b)
		killed := time.Now()
		leader.Kill()
		awaitControllers(t, standby, "after")
		// The lease and two retries take 21 s at most, so this checks those settings and not the machine's speed.
		if took := time.Since(killed); took > 30*time.Second {
			t.Errorf("the controllers were back after %v", took)
		} else {
			t.Log("the controllers were back after", took)
		}
		writes.finish(t, standby)
	})
}

func TestLostTermsLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	s := h.Start(t, stores.Etcd(t, stores.Options{}).Start().With(quickly...)...)
	holder := func(name string) {
		s.Kubectl(t, "-n", "kube-system", "patch", "lease", "kube-controller-manager", "-p",
			`{"spec": {"holderIdentity": "`+name+`", "leaseDurationSeconds": 1000}}`)
	}
	type count struct{ goroutines, watches float64 }
	lose := func(term int) {
		awaitControllers(t, s, fmt.Sprint("term-", term))
		holder("another")
		h.Eventually(t, "the term to end", func() error {
			if leads(t, s) {
				return errors.New("it leads")
			}
			return nil
		})
	}
	measure := func() count {
		return count{s.Metric(t, "go_goroutines"), s.Metric(t, "apiserver_longrunning_requests")}
	}
	lose(0)
	// What is started only once has now been. The counts fall for a moment.
	first := measure()
	for earlier := (count{goroutines: math.Inf(1)}); first.goroutines < earlier.goroutines; first = measure() {
		earlier = first
		time.Sleep(time.Second)
	}
	for term := range 3 {
		s.Kubectl(t, "get", "--raw", "/readyz")
		holder("")
		lose(term + 1)
	}
	h.Eventually(t, "no more goroutines and watches than after the first term", func() error {
		now := measure()
		if now.goroutines > first.goroutines+10 || now.watches > first.watches {
			return fmt.Errorf("%+v, from %+v", now, first)
		}
		t.Logf("%+v, from %+v", now, first)
		return nil
	})
}

func TestAServerWithOtherManifestsPrunesNothing(t *testing.T) {
	t.Parallel()
	// On hosts of their own, the servers would each have a directory of this path.
	common, store := t.TempDir(), stores.Postgres(t, stores.Options{}).Start()
	write := func(dir, name string) string {
		return h.WriteFile(t, filepath.Join(dir, name+".yaml"), "{apiVersion: v1, kind: ConfigMap, metadata: {name: "+name+"}}")
	}
	remove := func(file string) {
		if err := os.Remove(file); err != nil {
			t.Fatal(err)
		}
	}
	write(common, "both")
	lacking, elsewhere := write(common, "lacking"), filepath.Dir(write(t.TempDir(), "elsewhere"))
	first := h.Start(t, store.With("--manifests-dir="+common, "--manifests-dir="+elsewhere)...)
	second := h.Start(t, store.With("--manifests-dir="+common)...)
	first.Kubectl(t, "get", "configmap", "both", "lacking", "elsewhere")
	first.Kill()
	remove(lacking)
	own := write(common, "own")

	second.KubectlShows(t, "own", "get", "configmaps")
	remove(own)
	h.Eventually(t, "its own to be pruned", second.Gone("/api/v1/namespaces/default/configmaps/own"))
	second.Kubectl(t, "get", "configmap", "both", "lacking", "elsewhere")
	if list := second.Lite(t, "manifests", "list"); !strings.Contains(list.Stdout, "another server applied") ||
		!strings.Contains(list.Stdout, "another server's") {
		t.Errorf("nothing tells of the objects that are held: %v", list)
	}
}
