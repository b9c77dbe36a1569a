package source

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestKustomization(t *testing.T) {
	root := write(t, t.TempDir(), map[string]string{
		"base/kustomization.yaml": "resources: [a.yaml]\n",
		"base/a.yaml":             "\uFEFF" + strings.ReplaceAll(configMap("a")+"---\n"+configMap("b"), "\n", "\r\n"),
		"prod/kustomization.yaml": "namePrefix: prod-\nresources: [../base, ../shared.yaml]\npatches: [{path: patch.yaml}]\n",
		"prod/patch.yaml":         configMap("a") + "data: {url: 'https://example.com'}\n",
		"shared.yaml":             configMap("s"),
	})
	s := &scanner{roots: []string{root}}
	for _, step := range []struct {
		files map[string]string
		want  string
	}{
		{nil, "base/kustomization.yaml=a,b,INCLUDED prod/kustomization.yaml=prod-a,prod-b,prod-s shared.yaml=s,INCLUDED"},
		{
			map[string]string{"base/a.yaml": configMap("a")},
			"base/kustomization.yaml=a,INCLUDED prod/kustomization.yaml=prod-a,prod-s shared.yaml=s,INCLUDED",
		},
		{
			map[string]string{"prod/kustomization.yaml": "a: b: c"},
			"base/kustomization.yaml=a,INCLUDED prod/kustomization.yaml=ERROR,OPAQUE shared.yaml=s,INCLUDED",
		},
		{
			map[string]string{"prod/kustomization.yaml": "resources: [../.later]"},
			"base/kustomization.yaml=a,INCLUDED prod/kustomization.yaml=ERROR,OPAQUE shared.yaml=s,INCLUDED",
		},
		{
			map[string]string{".later/kustomization.yaml": "resources: [c.yaml]", ".later/c.yaml": configMap("c"), "base/a.yaml.skip": ""},
			"base/kustomization.yaml=a,SKIPPED prod/kustomization.yaml=c shared.yaml=s",
		},
	} {
		write(t, root, step.files)
		if got := show(scanOnce(s, false)); got != step.want {
			t.Fatalf("after %v:\n got %s\nwant %s", step.files, got, step.want)
		}
	}
}

func TestKustomizationErrors(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("kustomize fetched %s", r.URL)
	}))
	defer server.Close()
	url, host := server.URL+"/org/repo", server.Listener.Addr().String()
	plugin := "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: p}\npath: " + url + "\n"

	for kustomization, want := range map[string]string{
		"resources: [" + url + "]":                                          "remote",
		"Resources: [" + url + "]":                                          "remote",
		"components: ['git::" + url + "']":                                  "remote",
		"bases: ['ssh://git@" + host + "/org/repo']":                        "remote",
		"patches: [{path: " + url + "}]":                                    "remote",
		"openapi: {path: " + url + "}":                                      "remote",
		"configMapGenerator: [{name: a, files: [k=" + url + "]}]":           "remote",
		"transformers: [plugin.yaml]":                                       "remote",
		"transformers:\n- |\n  " + strings.ReplaceAll(plugin, "\n", "\n  "): "remote",
		"resources: [nested]":                                               "remote",
		"helmCharts: [{name: a}]":                                           "helm",
		"resorces: [a.yaml]":                                                "resorces",
		"resources: [missing.yaml]":                                         "missing.yaml",
		"resources: [broken.yaml]":                                          "broken.yaml: line 5",
		"resources: [empty.yaml]":                                           "empty.yaml: the file is empty",
		"resources: [fifo.yaml]":                                            "fifo.yaml: not a regular file",
		"resources: [cycle.yaml]":                                           "alias contains itself",
		"resources: [.]":                                                    "cycle",
		"secretGenerator: [{name: s, literals: [hunter2]}]":                 "literal",
		"secretGenerator: [{name: s, envs: [twice.env]}]":                   "password",
		"resources: [secret.yaml, ./secret.yaml]":                           "already registered",
		"resources: [nameless.yaml]":                                        "metadata.name",
	} {
		root := write(t, t.TempDir(), map[string]string{
			"kustomization.yaml":        kustomization,
			"nested/kustomization.yaml": "resources: [" + url + "]",
			"plugin.yaml":               plugin,
			"broken.yaml":               configMap("a") + "a: b: c\n",
			"empty.yaml":                "",
			"cycle.yaml":                configMap("a") + "a: &a [*a]\n",
			"twice.env":                 "password=hunter2\npassword=hunter2\n",
			"secret.yaml":               "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: hunter2}}",
			"nameless.yaml":             "{apiVersion: v1, kind: Secret, metadata: {}, stringData: {a: hunter2}}",
		})
		must(t, syscall.Mkfifo(filepath.Join(root, "fifo.yaml"), 0o644))
		faults := (Reader{}).Read(root).Files[0].Errors
		if len(faults) != 1 || !strings.Contains(faults[0].Message, want) || strings.Contains(faults[0].Message, "hunter2") {
			t.Errorf("%s\n gives %v, want %q and no secret", kustomization, faults, want)
		}
	}
}
