package datastore

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lite/lite/test/harness"
)

func listing(t *testing.T, dir string) string {
	t.Helper()
	return harness.Run(t, exec.Command("find", dir, "-type", "f", "-printf", `%p %s %T@\n`)).Expect(t, 0).Stdout
}

func TestRestoreSaysWhatItDisplaces(t *testing.T) {
	s := harness.Start(t)
	write := func(name, content string) string { return harness.WriteFile(t, s.Dir.Join(name), content) }
	write("manifests/same.yaml", manifest("same"))
	write("manifests/edited.yaml", manifest("edited"))
	write("storage/pvc-1_default_known/file", "")
	s.Apply(t, `{apiVersion: v1, kind: PersistentVolume, metadata: {name: pvc-1},
  spec: {capacity: {storage: 1Mi}, accessModes: [ReadWriteOnce], hostPath: {path: /nowhere}}}`)
	s.Kubectl(t, "create", "deployment", "app", "--image=example.invalid/app:1")
	archive := takeBackup(t, s.Dir)
	edited, added := write("manifests/edited.yaml", manifest("other")), write("manifests/added.yaml", manifest("added"))
	orphan := filepath.Dir(write("storage/pvc-2_default_later/file", ""))
	effects := []string{
		"replaced/:\n  " + edited + "\n", "replaced/:\n  " + added + "\n",
		"stays:\n  " + orphan + "\n", "imported:\n  example.invalid/app:1\n",
	}

	s.Lite(t, "restore", "--dry-run", archive).Expect(t, 0, effects...)
	s.Stop(t)
	before := listing(t, string(s.Dir))
	in(t, s.Dir, "restore", "--dry-run", archive).Expect(t, 0, "Nothing was changed")
	if after := listing(t, string(s.Dir)); after != before {
		t.Errorf("a dry run turns\n%s\ninto\n%s", before, after)
	}
	r := restore(t, s.Dir, archive).Expect(t, 0, effects...)
	if strings.Contains(r.Stdout, "same.yaml") || strings.Contains(r.Stdout, "pvc-1") {
		t.Errorf("it names what stays as it is: %v", r)
	}
}

func TestBackupHoldsEveryInputOfAKustomization(t *testing.T) {
	site := t.TempDir()
	dir := dirAt(site, "data")
	write := func(name, content string) string { return harness.WriteFile(t, filepath.Join(site, name), content) }
	base := func(folder, name string) {
		write(folder+"/kustomization.yaml", "resources: [object.yaml]")
		write(folder+"/object.yaml", manifest(name))
	}
	write("data/manifests/kustomization.yaml", `resources: [../beside, ../../outside, app]
configMapGenerator: [{name: top, envs: [.env], options: {disableNameSuffixHash: true}}]`)
	write("data/manifests/.env", "when=then")
	write("data/manifests/app/kustomization.yaml",
		"configMapGenerator: [{name: nested, files: [.conf/file], options: {disableNameSuffixHash: true}}]")
	write("data/manifests/app/.conf/file", "text")
	base("data/beside", "beside")
	base("outside", "outside")
	s := harness.StartIn(t, dir)
	archive := takeBackup(t, dir, "--output", filepath.Join(t.TempDir(), "archive"))
	s.Stop(t)

	t.Log("in place, a hidden input goes back, and a file outside is left alone")
	env, outside := write("data/manifests/.env", "when=now"), write("outside/object.yaml", manifest("newer"))
	restore(t, dir, archive).Expect(t, 0, env, outside+" # differs")
	if string(harness.Must(os.ReadFile(env))) != "when=then" || string(harness.Must(os.ReadFile(outside))) != manifest("newer") {
		t.Error("the wrong file was changed")
	}

	t.Log("on a new device, the commands that it prints bring back the rest")
	must(t, os.RemoveAll(site))
	printed := restore(t, dir, archive).Expect(t, 0, outside+" # is missing").Stdout
	if _, err := os.Stat(filepath.Dir(outside)); err == nil {
		t.Error("the restore wrote outside the data directory")
	}
	for line := range strings.Lines(printed) {
		if strings.HasPrefix(line, "  install ") {
			harness.Run(t, exec.Command("sh", "-c", line)).Expect(t, 0)
		}
	}
	harness.Lite(t, "manifests", "check", dir.Manifests()).Expect(t, 0)
	s = harness.StartIn(t, dir)
	s.Lite(t, "status").Expect(t, 0, "4 of 4 objects")
}
