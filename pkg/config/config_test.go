package config

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

func write(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, s Sources) Config {
	t.Helper()
	s.Base = Default()
	cfg, problems := Load(s)
	if err := problems.Err(); err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestLaterLayersWin(t *testing.T) {
	dir := t.TempDir()
	file := write(t, filepath.Join(dir, "config.yaml"), `
cluster-domain: file.test
https-listen-port: 1
kube-api-qps: 1
kube-api-burst: 1
data-dir: state
tls-san: [file]
controllers: [file]
manifests-dir: /file`)
	write(t, file+".d/10-a.yaml", "https-listen-port: 9\ntls-san+: first\nmanifests-dir+: mine")
	write(t, file+".d/20-b.yaml", "https-listen-port: 2\nkube-api-qps: 2\nkube-api-burst: 2\ncontrollers: second")
	write(t, file+".d/30-c.yaml~", "https-listen-port: 99")
	cfg := load(t, Sources{
		FallbackFile: "/ignored",
		Environ: []string{
			"LITE_CONFIG=" + file, "LITE_KUBE_API_QPS=3", "LITE_KUBE_API_BURST=3", `LITE_KUBE_APISERVER_ARG=[a=1, "b=2,3"]`, "LITE_NODE=",
		},
		Flags: map[string][]string{"kube-api-burst": {"4"}},
	})
	got := fmt.Sprint(cfg.ClusterDomain, cfg.HTTPSListenPort, cfg.KubeAPIQPS, cfg.KubeAPIBurst,
		cfg.TLSSANs, cfg.Controllers, cfg.APIServerArgs)
	if want := "file.test2 3 4 [file first] [second] [a=1 b=2,3]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if want := []string{"/file", file + ".d/mine"}; !slices.Equal(cfg.ManifestsDirs, want) ||
		cfg.WriteKubeconfig != filepath.Join(dir, "state", "kubeconfig") {
		t.Errorf("paths: %v, %s", cfg.ManifestsDirs, cfg.WriteKubeconfig)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "disable-http2: true\nwrite-kubeconfig-mode: \"0640\"\ntls-san:\n  - a.test\n  - b.test\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	file := filepath.Join(t.TempDir(), "c.yaml")
	read := func(content string) Config { return load(t, Sources{File: write(t, file, content)}) }
	want := read(clean)
	for name, content := range map[string]string{
		"mark and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":        string(wide),
		"documents":     "---\n# nothing\n---\n" + clean + "---\nlog-level:\n",
		"loosely":       "disable-http2: Yes\nwrite-kubeconfig-mode: 640\ntls-san: A.test., b.test",
		"JSON":          `{"disable-http2": true, "write-kubeconfig-mode": "640", "tls-san": ["a.test", "b.test"]}`,
	} {
		if got := read(content); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestEveryProblemIsListed(t *testing.T) {
	file := write(t, filepath.Join(t.TempDir(), "c.yaml"), `dataDir: /x
node: simulated
node: none
https-listen-port: [1, 2]
tls-san: [ok.test, "https://a.test", "b c"]
service-cidr: 10.43.0.1/16
cluster-cidr: 10.42.0.0/16,10.44.0.0/16
advertise-address: 127.0.0.1
kube-apiserver-arg: {a: b}`)
	_, problems := Load(Sources{Base: Default(), File: file, Environ: []string{"LITE_LOGLEVEL=debug", "LITE_KUBE_API_QPS=0"}})
	want := []string{
		`:1: unknown key "dataDir": did you mean "data-dir"?`, ":3: node is already set on line 2",
		":4: https-listen-port: takes one value",
		`"https://a.test" is neither`, `"b c" is neither`, "write 10.43.0.0/16", ":9: kube-apiserver-arg: expected a value",
		`LITE_KUBE_API_QPS: "0"`, "cluster-cidr: give one range", "does not accept 127.0.0.1",
	}
	if len(problems.Errors) != len(want) {
		t.Fatal(problems)
	}
	for i, phrase := range want {
		if !strings.Contains(problems.Errors[i], phrase) {
			t.Errorf("want %q in %q", phrase, problems.Errors[i])
		}
	}
	if len(problems.Warnings) != 1 || !strings.Contains(problems.Warnings[0], "did you mean LITE_LOG_LEVEL?") {
		t.Errorf("warnings: %q", problems.Warnings)
	}
}

func TestWriteReadsBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"null", "~", "0600", "true", ": ", " #", "'", `"`, "\n", "\t", "*", "&", "[", ",", "é", "-", " ", "a"}
	text := func() (s string) {
		for range 1 + random.IntN(4) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	file := filepath.Join(t.TempDir(), "c.yaml")
	for range 200 {
		want := load(t, Sources{Flags: map[string][]string{
			"data-dir": {"/" + text()}, "kube-apiserver-arg": {"name=" + text(), "bare"},
			"controllers": {"*", "x" + text()}, "node": {"none"},
		}})
		var printed bytes.Buffer
		if err := want.Write(&printed); err != nil {
			t.Fatal(err)
		}
		want.File = file
		if got := load(t, Sources{File: write(t, file, printed.String())}); !reflect.DeepEqual(got, want) {
			t.Fatalf("from\n%s\ngot  %+v\nwant %+v", &printed, got, want)
		}
	}
}

func TestRates(t *testing.T) {
	cfg := Default()
	if cfg.Rate() != (Rate{100, 200}) || cfg.ControllerRate() != (Rate{11, 21}) {
		t.Errorf("defaults: %v, %v", cfg.Rate(), cfg.ControllerRate())
	}
	cfg.KubeAPIQPS, cfg.KubeAPIBurst = 1, 9
	if cfg.ControllerRate() != (Rate{1, 1}) {
		t.Errorf("lowest: %v", cfg.ControllerRate())
	}
	cfg.KubeAPIQPS = -1
	if cfg.Rate().QPS >= 0 || cfg.ControllerRate().QPS >= 0 {
		t.Errorf("unlimited: %v, %v", cfg.Rate(), cfg.ControllerRate())
	}
}
