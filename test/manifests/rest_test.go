package manifests

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/test/harness"
)

var syncs atomic.Int32

func (c *cluster) jobsMade() float64 {
	return c.metric(`apiserver_request_total\{code="201",[^}]*dry_run="",[^}]*resource="jobs"`)
}

func TestAJobRunsOnceForEachText(t *testing.T) {
	t.Parallel()
	const ttl = "ttlSecondsAfterFinished: 0"
	c := startSimulated(t, files{"ttl.yaml": job("ttl", ttl, "one"), "kept.yaml": job("kept", "", "one")})
	expect := func(made float64) {
		t.Helper()
		c.awaitGone("job/ttl")
		c.await("job/kept", "status.succeeded", "1")
		c.sync()
		if got := c.jobsMade(); got != made {
			t.Fatalf("%v Jobs were made, want %v", got, made)
		}
	}
	expect(2)
	c.restart(func() {})
	expect(0)
	c.write(files{"ttl.yaml": job("ttl", ttl, "two"), "kept.yaml": job("kept", "", "two")})
	c.shows("job/kept", "{..image}", "two")
	c.sync()
	expect(2)

	t.Log("a broken copy does not make lite forget one")
	c.write(files{"ttl.yaml": "# a comme", "gone.yaml": configMap("gone", "v")})
	c.sync()
	c.remove("gone.yaml")
	c.awaitGone("cm/gone")
	c.write(files{"ttl.yaml": job("ttl", ttl, "two")})
	c.sync()
	expect(2)

	t.Log("a change that Kubernetes would allow is a new version too")
	c.change("kept.yaml", job("kept, annotations: {run: again}", "", "two"), "replace")
	expect(3)

	t.Log("one that asks to be put back does so ever more rarely")
	c.write(files{"ttl.yaml": job("ttl, annotations: {lite.internal/apply: always}", ttl, "two")})
	c.awaitFile("ttl.yaml", manifests.StateContested)
	began, before := time.Now(), c.jobsMade()
	time.Sleep(6 * time.Second) // in which it used to make six
	// The waits are 2, 4, 8 s and so on.
	if made, took := c.jobsMade()-before, time.Since(began); made > 1+math.Log2(took.Seconds()) {
		t.Errorf("%v more were made in %v", made, took)
	}
}

func TestTheRecordOutgrowsOneSecret(t *testing.T) {
	t.Parallel()
	c := prepare(t, nil)
	c.flags = append(c.flags, "--kube-api-qps=-1", "--datastore-sync=off")
	var text strings.Builder
	name := func(i int) string { return fmt.Sprintf("%s-%d", strings.Repeat("x", 240), i) }
	const count = 3600
	for i := range count {
		text.WriteString(object("v1", "ConfigMap", name(i)+", annotations: {lite.internal/apply: once}", ""))
	}
	c.write(files{"seed.yaml": text.String()})
	c.boot()
	c.awaitFile("seed.yaml", manifests.StateApplied)
	c.Lite(t, "status").Expect(t, 0)
	for _, i := range []int{0, count / 2, count - 1} {
		c.delete("cm/" + name(i))
	}
	c.restart(func() {})
	if n := c.metric(`lite_manifests_operations_total\{operation="apply"`); n != 0 {
		t.Errorf("%v objects were applied again", n)
	}
}

func TestAFileThatIsBeingWritten(t *testing.T) {
	t.Parallel()
	version := func(value string) (head, tail string) {
		return configMap("a", value) + configMap("b", value), configMap("c", value)
	}
	head, tail := version("old")
	c := start(t, files{"a.yaml": head + tail})
	uid := c.get("cm/c").GetUID()
	begin := func(text string) *os.File {
		file := harness.Must(os.Create(c.path("a.yaml")))
		harness.Must(file.WriteString(text))
		c.awaitFile("a.yaml", manifests.StateWriting)
		return file
	}

	head, tail = version("new")
	file := begin(head)
	c.sync()
	if got := field(c.get("cm/a"), "data.k"); got != "old" {
		t.Errorf("half of the file was applied: a is %s", got)
	}
	t.Log("a restart finds it open too")
	c.restart(func() {})
	c.awaitFile("a.yaml", manifests.StateWriting)
	c.Lite(t, "manifests", "prune").Expect(t, 0)
	harness.Must(file.WriteString(tail))
	c.must(file.Close())
	c.await("cm/c", "data.k", "new")

	t.Log("the writer stalls between two objects, and dies")
	file = begin(head)
	time.Sleep(2 * time.Second) // the stall
	c.must(file.Close())
	c.awaitHeld("c FileCutOff")
	c.KubectlShows(t, "cutAt", "-n", "kube-system", "get", "configmaps", "-o", "yaml")
	c.restart(func() {})
	c.awaitHeld("c FileCutOff")
	c.Lite(t, "status").Expect(t, 3, "looks cut off")

	t.Log("it dies at once, in the middle of a value")
	c.write(files{"a.yaml": head + tail})
	c.awaitHeld()
	c.write(files{"a.yaml": configMap("a", "cut") + "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\ndata:\n  k: ne"})
	c.awaitHeld("b FileCutOff", "c FileCutOff")
	if c.get("cm/c").GetUID() != uid || field(c.get("cm/b"), "data.k") != "new" {
		t.Error("an object was lost, or a part of one applied")
	}
	c.Lite(t, "manifests", "prune").Expect(t, 0, "ConfigMap/default/c deleted")

	t.Log("an editor that never ends the last line is no cause for doubt")
	c.await("cm/b", "data.k", "ne")
	c.awaitHeld()
	c.write(files{"a.yaml": strings.TrimSpace(configMap("a", "v"))})
	c.awaitGone("cm/b")

	t.Log("a file breaks off in its only object, or in an input of a kustomization")
	only := func(name string) string {
		return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\ndata:\n  k: whole\n"
	}
	c.write(files{"only.yaml": only("only"), "k/kustomization.yaml": "resources: [r.yaml]\n", "k/r.yaml": only("input")})
	c.sync()
	c.write(files{"only.yaml": strings.TrimSuffix(only("only"), "le\n"), "k/r.yaml": strings.TrimSuffix(only("input"), "le\n")})
	c.awaitHeld("only FileCutOff", "input FileCutOff")
	c.Lite(t, "status").Expect(t, 3, c.path("k/r.yaml"), c.path("only.yaml"))
	c.shows("cm/only", "{.data.k}", "whole")
	c.shows("cm/input", "{.data.k}", "whole")
}

// TestBundlesComeToRest takes a folder of real install bundles from LITE_TEST_BUNDLES, and else a small one like them.
func TestBundlesComeToRest(t *testing.T) {
	t.Parallel()
	bundles := files{"like.yaml": namespace("like") + widgetCRD("") + widget("w", "size: 1") + app("web", "", "") +
		job("setup", "ttlSecondsAfterFinished: 0", "a") + service("web", "[{port: 80}]") + secret("filled", "")}
	if dir := os.Getenv("LITE_TEST_BUNDLES"); dir != "" {
		bundles = files{}
		for _, entry := range harness.Must(os.ReadDir(dir)) {
			bundles[entry.Name()] = string(harness.Must(os.ReadFile(filepath.Join(dir, entry.Name()))))
		}
	}
	c := startSimulated(t, bundles)
	for name := range bundles {
		c.awaitFile(name, manifests.StateApplied)
	}
	c.KubectlShows(t, "No resources found", "get", "jobs", "-A")
	c.Kubectl(t, "wait", "--for=condition=Available", "deployments", "--all", "-A")
	c.sync()
	for _, when := range []string{"at rest", "after a restart"} {
		const operations = `lite_manifests_operations_total`
		before := c.metric(operations)
		c.sync()
		if n := c.metric(operations) - before; n != 1 || when != "at rest" && before != 0 ||
			c.metric(operations+`\{operation="restore"`) != 0 {
			t.Errorf("%s, lite writes more than the one object that it was given: %v and then %v", when, before, n)
		}
		c.Lite(t, "manifests", "diff").Expect(t, 0, "Nothing would change")
		c.restart(func() {})
	}
}
