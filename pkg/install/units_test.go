package install

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lite/lite/pkg/config"
)

func placesFor(t *testing.T, flags map[string][]string, links *strings.Replacer) []servicePath {
	t.Helper()
	from := Layout{DataDir: stateDir}.defaults()
	from.Flags = flags
	cfg, problems := config.Load(from)
	if problems.Err() != nil {
		t.Fatal(problems)
	}
	return pathsOf(cfg, links.Replace)
}

func TestDropInOpensNoMoreThanIsNeeded(t *testing.T) {
	links := strings.NewReplacer("/srv/link", "/home/real")
	for _, c := range []struct{ setting, value, want string }{
		{"backup-dir", "/var/lib/lite/other", ""},
		{"kube-apiserver-arg", "audit-log-path=-", ""},
		{"backup-dir", "/var/lib/lite2", "After=var.mount var-lib.mount var-lib-lite2.mount | ReadWritePaths=-/var/lib/lite2"},
		{"manifests-dir", "/.a-b", `After=\x2ea\x2db.mount |`},
		{"manifests-dir", "/srv/link", "After=srv.mount srv-link.mount After=home.mount home-real.mount | ProtectHome=read-only"},
		{"manifests-source", "/home/site.tar", `After=home.mount home-site.tar.mount | ProtectHome=read-only`},
		{"data-dir", `/5% "a"`, `RequiresMountsFor="/5%% \"a\"" | StateDirectory= ReadWritePaths="-/5%% \"a\""`},
	} {
		text := systemDropIn(placesFor(t, map[string][]string{c.setting: {c.value}}, links), 6443)
		text = strings.NewReplacer(dropInHead, "", "[Unit]", "", "[Service]", "|").Replace(text)
		if got := strings.Join(strings.Fields(text), " "); got != c.want {
			t.Errorf("%s=%s gives\n%s\nwant\n%s", c.setting, c.value, got, c.want)
		}
	}
}

func TestSettingsMayShareADirectory(t *testing.T) {
	data := placesFor(t, map[string][]string{
		"backup-dir": {stateDir + "/old/backups"}, "kube-apiserver-arg": {"audit-log-path=" + stateDir + "/audit.log"},
	}, strings.NewReplacer())[0]
	for name, want := range map[string]bool{
		"db": true, ".kubeconfig.tmp": true, "old": true, "audit.log": true, "audit-2026-01-02T03-04-05.000.log": true,
		"notes": false, "notes.tmp": false, "audit-policy.yaml": false,
	} {
		if data.owns(name) != want {
			t.Errorf("%s is lite's: got %v", name, !want)
		}
	}
}

func TestTheServiceGetsTheFilesOfRegistries(t *testing.T) {
	file := filepath.Join(t.TempDir(), "registries.yaml")
	if err := os.WriteFile(file, []byte("configs: {a: {tls: {ca_file: /ca, cert_file: /crt, key_file: /key}}, b: {tls: {ca_file: /ca}}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, p := range pullPaths(config.Config{Runtime: config.Runtime{Registries: file}}, strings.NewReplacer().Replace) {
		got = append(got, fmt.Sprint(filepath.Base(p.path), " ", p.secret))
	}
	if text := strings.Join(got, ", "); text != "registries.yaml true, ca false, crt false, key true" {
		t.Error(text)
	}
}
