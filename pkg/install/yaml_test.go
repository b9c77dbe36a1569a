package install

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lite/lite/pkg/config"
)

func TestEditKeepsTheRest(t *testing.T) {
	for name, c := range map[string]struct{ before, after settingsFile }{
		"empty":         {"", "tls-san:\n  - new\n"},
		"only comments": {"# one\n\n# two", "# one\n\n# two\ntls-san:\n  - new\n"},
		"no value":      {"tls-san:\nnode:   none\n", "tls-san:\n  - new\nnode:   none\n"},
		"in the middle": {
			"node: none\n\n# why\ntls-san: [a,\n  b]\n\n# next\nlog-level: warn\n",
			"node: none\n\n# why\ntls-san:\n  - new\n\n# next\nlog-level: warn\n",
		},
		"inner comments": {"tls-san:\n- a # first\n# - b\n- c\n", "tls-san:\n  - new\n# first\n# - b\n"},
		"extended":       {"tls-san: [a]\nnode: none\ntls-san+: [b]\n", "node: none\ntls-san:\n  - new\n"},
		"documents":      {"---\ntls-san: a\n---\nnode: none\n", "---\ntls-san:\n  - new\n---\nnode: none\n"},
		"JSON":           {`{"tls-san": "a", "node": "none"}`, ""},
		"JSON to add to": {`{"node": "none"}`, ""},
		"an anchor":      {"tls-san: &name a\ncluster-domain: *name\n", ""},
	} {
		if got, err := c.before.with("tls-san", []string{"new"}, true); got != c.after || (err != nil) != (c.after == "") {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, c.after)
		}
	}
}

func TestRecordedFlagsTakeEffect(t *testing.T) {
	l := Layout{Config: filepath.Join(t.TempDir(), "config.yaml"), DataDir: "/data"}
	for path, text := range map[string]string{
		l.Config:               "tls-san: [a]\nlog-level: warn\n",
		l.Config + ".d/1.yaml": "tls-san+: [b]\nnode: simulated\n",
		l.Config + ".d/2.yml":  "node:\ncontrollers+: [-cronjob-controller]\n",
	} {
		if err := writeFile(path, text); err != nil {
			t.Fatal(err)
		}
	}
	from := l.defaults()
	from.Flags = map[string][]string{
		"tls-san": {""}, "node": {"none"}, "controllers": {"*"}, "advertise-address": {""}, "write-kubeconfig-mode": {"640"},
		"cluster-domain": {"null"}, "bind-address": {"::"}, "manifests-dir": {"relative", "/a: b #c", "/two\n\n#lines"},
	}
	want, problems := config.Load(from)
	sources, err := readSources(l.Config)
	if err != nil || problems.Err() != nil {
		t.Fatal(err, problems)
	}
	if err := record(sources, want, from.Flags); err != nil {
		t.Fatal(err)
	}
	for _, s := range sources {
		if err := os.WriteFile(s.path, []byte(s.text), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	l.DataDir = "/another default"
	got, problems := config.Load(l.defaults())
	if problems.Err() != nil {
		t.Fatal(problems)
	}
	for _, setting := range config.Settings() {
		if got, want := setting.Values(got), setting.Values(want); !slices.Equal(got, want) {
			t.Errorf("%s is %q, want %q", setting.Name, got, want)
		}
	}
}
