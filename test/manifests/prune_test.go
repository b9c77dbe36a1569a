package manifests

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/test/harness"
)

func TestPruning(t *testing.T) {
	t.Parallel()
	c := start(t, files{
		"running.yaml": configMap("running", "v") + deployment("web"),
		"stopped.yaml": secret("stopped", "v"),
		"old.yaml":     configMap("renamed", "v"),
		"from.yaml":    configMap("moved", "v") + configMap("stays", "v"),
		"data.yaml": namespace("shop") + widgetCRD("") + claim("claim", "ReadWriteOnce") +
			configMap("keep, annotations: {lite.internal/prune: 'false'}", "v") +
			claim("scratch, annotations: {lite.internal/prune: 'true'}", "ReadWriteOnce"),
	})
	c.Apply(t, configMap("by-hand", "v")+configMap("earlier", "mine"))
	c.write(files{"adopt.yaml": configMap("earlier", "lite's")})
	c.await("cm/earlier", "data.k", "lite's")
	// A copy with every label, annotation and managed field of the original.
	clone := c.get("cm/running")
	clone.SetName("copy")
	clone.SetResourceVersion("")
	configMaps, _ := c.resource("cm/copy")
	clone, err := configMaps.Create(t.Context(), clone, metav1.CreateOptions{})
	c.must(err)
	export := c.Kubectl(t, "get", "configmap", "running", "-o", "yaml")
	renamed, moved := c.get("cm/renamed").GetUID(), c.get("cm/moved").GetUID()

	c.remove("running.yaml", "adopt.yaml", "data.yaml")
	c.must(os.Rename(c.path("old.yaml"), c.path("new.yaml")))
	c.write(files{"from.yaml": configMap("stays", "v")})
	c.awaitHeld("shop ProtectedKind", "widgets.example.com ProtectedKind", "claim ProtectedKind", "keep MarkedKeep")
	c.write(files{"to.yaml": configMap("moved", "v")})
	c.awaitGone("cm/running", "deploy/web", "pvc/scratch")
	c.await("cm/earlier", "metadata.labels", "<nil>")
	if got := c.get("cm/earlier"); field(got, "data.k") != "lite's" || strings.Contains(field(got, "metadata"), "lite") {
		t.Errorf("the released object is %v", got)
	}
	if c.get("cm/renamed").GetUID() != renamed || c.get("cm/moved").GetUID() != moved {
		t.Error("moving an object made it anew")
	}
	c.Lite(t, "status").Expect(t, 0, "4 held back")

	// Made again by hand from an export, it has lite's marks but is not lite's.
	c.Kubectl(t, "create", "-f", harness.WriteFile(t, filepath.Join(t.TempDir(), "export.yaml"), export))
	c.restart(func() { c.remove("stopped.yaml") })
	c.awaitGone("secret/stopped")
	c.exist("cm/by-hand", "cm/earlier", "cm/running", "cm/keep", "ns/shop", "crd/widgets.example.com", "pvc/claim")
	if c.get("cm/copy").GetResourceVersion() != clone.GetResourceVersion() {
		t.Error("the copy was changed")
	}

	c.Lite(t, "manifests", "prune").Expect(t, 0, "Nothing to prune", "--protected")
	c.Lite(t, "manifests", "prune", "--protected", "--dry-run").Expect(t, 0, "Namespace/shop would be deleted")
	c.exist("ns/shop")
	c.Lite(t, "manifests", "prune", "--protected").Expect(t, 0, "Namespace/shop deleted")
	c.awaitGone("pvc/claim", "crd/widgets.example.com")
	c.awaitHeld("keep MarkedKeep")
	c.Lite(t, "manifests", "prune", "--release").Expect(t, 0, "ConfigMap/default/keep released")
	c.awaitHeld()
	c.exist("cm/keep")
}

func TestDoubtfulFilesHoldPruning(t *testing.T) {
	t.Parallel()
	c := start(t, files{"a.yaml": configMap("a", "v"), "b.yaml": configMap("b", "v"), "c.yaml": configMap("c", "v")})
	c.write(files{"a.yaml": ""})
	c.remove("b.yaml")
	c.awaitHeld("a FileUnreadable", "b MayHaveMoved")

	c.must(os.Symlink("nowhere", c.path(".link")))
	c.must(os.Rename(c.path(".link"), c.path("a.yaml")))
	c.awaitFile("a.yaml", manifests.StateInvalid, "target is missing")
	c.awaitHeld("a FileUnreadable", "b MayHaveMoved")

	// With the file readable again, the wait for b's deletion also shows that c
	// outlasts the quiet period.
	c.write(files{"nowhere": configMap("a", "v"), "c.yaml": strings.Replace(configMap("c", "v"), "ConfigMap", "ConfigMpa", 1)})
	c.awaitGone("cm/b")
	c.awaitHeld("c FileFailing")

	c.write(files{"nowhere": "{"})
	c.awaitHeld("a FileUnreadable", "c MayHaveMoved")
	c.Lite(t, "manifests", "prune").Expect(t, 0, "ConfigMap/default/c deleted")
	c.exist("cm/a")
}

func TestDoubtfulDirectoriesHoldPruning(t *testing.T) {
	t.Parallel()
	second := t.TempDir()
	c := start(t, files{"a.yaml": configMap("a", "v"), second + "/b.yaml": configMap("b", "v")}, second)

	// An unmounted mount point at boot.
	c.restart(func() { c.remove("a.yaml") })
	c.Lite(t, "status").Expect(t, 3, c.dir+": 1 object held back from pruning, because the directory was found empty")
	c.write(files{"later.yaml": configMap("later", "v"), "sentinel.yaml": configMap("sentinel", "v")})
	c.awaitFile("later.yaml", manifests.StateApplied)
	c.restart(func() {})
	c.remove("sentinel.yaml")
	c.awaitGone("cm/sentinel")
	c.awaitHeld("a DirectoryEmpty")
	c.awaitOutput("kubectl -n kube-system get configmap lite-manifests -o yaml", "ConfigMap/default/a DirectoryEmpty")
	c.write(files{"a.yaml": configMap("a", "v")})
	c.awaitHeld()
	c.Lite(t, "status").Expect(t, 0)

	// Gone while lite runs, and back with other content.
	c.must(os.Rename(c.dir, c.dir+".away"))
	c.awaitHeld("a DirectoryMissing", "later DirectoryMissing")
	c.write(files{"a.yaml": configMap("a", "v")})
	c.awaitHeld("later DirectoryMissing")
	c.Lite(t, "manifests", "prune").Expect(t, 0, "ConfigMap/default/later deleted")
	c.Lite(t, "status").Expect(t, 0)

	c.restart(func() { c.flags = c.flags[:2] })
	c.awaitHeld("b DirectoryNotConfigured")
	c.exist("cm/a", "cm/b")
}

func TestRestoreAndLostRecordHoldPruning(t *testing.T) {
	t.Parallel()
	c := start(t, files{"a.yaml": configMap("a", "v"), "b.yaml": configMap("b", "v"), "c.yaml": configMap("c", "v")})
	backup := filepath.Join(t.TempDir(), "backup")
	c.Lite(t, "backup", "create", "--output", backup).Expect(t, 0)
	c.remove("a.yaml")
	c.Lite(t, "manifests", "prune").Expect(t, 0, "ConfigMap/default/a deleted")
	c.restart(func() { c.Lite(t, "restore", backup).Expect(t, 0) })
	if _, err := os.Stat(c.Dir.RestoredMarker()); !os.IsNotExist(err) {
		t.Errorf("the marker is still there: %v", err)
	}
	c.Kill()
	c.boot()
	c.awaitHeld("a Restored")
	c.Lite(t, "manifests", "prune").Expect(t, 0, "ConfigMap/default/a deleted")

	c.delete("secret/kube-system/lite-manifests")
	c.restart(func() { c.remove("b.yaml") })
	c.awaitHeld("b RecordLost")
}

func TestEmptiedAndReplacedDirectories(t *testing.T) {
	t.Parallel()
	swapped, remade := filepath.Join(t.TempDir(), "m"), filepath.Join(t.TempDir(), "m")
	c := start(t, files{
		"last.yaml":             configMap("last", "v"),
		swapped + "/a.yaml":     configMap("a", "old") + configMap("dropped", "v"),
		swapped + ".new/b.yaml": configMap("a", "new"),
		remade + "/c.yaml":      configMap("c", "v"),
	}, swapped, remade)
	c.remove("last.yaml", remade)
	c.must(os.Mkdir(remade, 0o700))
	c.must(os.Rename(swapped, swapped+".old"))
	c.must(os.Rename(swapped+".new", swapped))
	c.await("cm/a", "data.k", "new")
	c.awaitGone("cm/last")
	c.exist("cm/c")
	// If a scan fell between the two renames, the directory was missing and is held.
	c.Lite(t, "manifests", "prune").Expect(t, 0, "ConfigMap/default/c deleted")
	c.awaitGone("cm/dropped")
}

func TestKillWhileApplying(t *testing.T) {
	t.Parallel()
	c := start(t, files{"keep.yaml": configMap("keep", "v")})
	var many strings.Builder
	for i := range 500 {
		many.WriteString(secret(fmt.Sprint("s", i), "v"))
	}
	c.write(files{"many.yaml": many.String()})
	c.await("secret/s5", "kind", "Secret")
	c.Kill()
	c.remove("many.yaml")
	c.boot()
	harness.Eventually(t, "what was applied before the kill to be pruned", func() error {
		list, err := c.Client.CoreV1().Secrets("default").List(t.Context(), metav1.ListOptions{})
		if err == nil && len(list.Items) > 0 {
			return fmt.Errorf("%d are left", len(list.Items))
		}
		return err
	})
}
