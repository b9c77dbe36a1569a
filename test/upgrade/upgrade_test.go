// Package upgrade opens what the last release stored.
//
// The files in testdata were made by commit 9a9451f, on the simulated node, with Secrets encrypted and not: a stopped
// server's data directory, a backup, and the UID, kind and name of each object. Their keys guard nothing else.
package upgrade

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lite/lite/pkg/datadir"
	h "github.com/lite/lite/test/harness"
)

func TestWhatTheLastReleaseStoredOpensWhole(t *testing.T) {
	for _, secrets := range []string{"plain", "encrypted"} {
		prefix := "testdata/" + secrets
		t.Run(secrets+" data directory", func(t *testing.T) {
			t.Parallel()
			dir := datadir.Dir(t.TempDir())
			h.Run(t, exec.Command("tar", "--no-same-owner", "-xzf", prefix+"-data-dir.tar.gz", "-C", string(dir))).Expect(t, 0)
			check(t, dir, prefix)
		})
		t.Run(secrets+" backup", func(t *testing.T) {
			t.Parallel()
			dir := h.NewDir(t)
			h.Lite(t, "restore", "--data-dir", string(dir), prefix+"-backup.tar.gz").Expect(t, 0)
			check(t, dir, prefix)
		})
	}
}

func check(t *testing.T, dir datadir.Dir, prefix string) {
	s := h.StartIn(t, dir, "--node=simulated")
	s.Lite(t, "status").Expect(t, 0, "9 of 9 objects applied")
	kinds := strings.Fields(s.Kubectl(t, "api-resources", "--verbs=list,delete", "-o", "name"))
	uids := s.Kubectl(t, "get", "-A", strings.Join(kinds, ","), "-o", "jsonpath={.items[*].metadata.uid}")
	for line := range strings.Lines(string(h.Must(os.ReadFile(prefix + "-objects.txt")))) {
		// A file's status is named after its path, which is another here.
		if uid, object, _ := strings.Cut(line, " "); !strings.Contains(uids, uid) &&
			!strings.HasPrefix(object, "ConfigMap lite-manifest-") {
			t.Errorf("gone or replaced: %s", object)
		}
	}
	for name, want := range map[string]string{"login": "swordfish", "by-hand": "marlin"} {
		if got := h.Must(s.Client.CoreV1().Secrets("demo").Get(t.Context(), name, metav1.GetOptions{})).
			Data["password"]; string(got) != want {
			t.Errorf("the Secret %s holds %q", name, got)
		}
	}
	if got := s.Kubectl(t, "-n", "demo", "get", "configmap", "seed", "-o", "jsonpath={.data.k}"); got != "edited" {
		t.Errorf("an apply-once object was applied again, and holds %q", got)
	}
}
