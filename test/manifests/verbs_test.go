package manifests

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/manifest/parse"
	offline "github.com/lite/lite/pkg/manifest/schema"
	"github.com/lite/lite/test/harness"
)

func TestVerbs(t *testing.T) {
	t.Parallel()
	server := start(t, files{
		"app.yaml":     configMap("a", "old") + configMap("b", "v") + deployment("web"),
		"sub/bad.yaml": object("v1", "ConfigMap", "bad", "dta: {}"),
	})

	t.Run("list", func(t *testing.T) {
		c := server.in(t)
		c.Lite(t, "manifests", "list").Expect(t, 0, "app.yaml", "3/3", "0/1", "sub/bad.yaml:5: ConfigMap/default/bad: dta: unknown field")
		// The names of the fields are a promise, so they are spelt out here.
		var list struct{ Files []map[string]any }
		c.must(json.Unmarshal([]byte(c.Lite(t, "manifests", "list", "-o", "json").Expect(t, 0).Stdout), &list))
		bad := list.Files[1]
		want := fmt.Sprintf("map[applied:0 directory:%s errors:[map[file:%s line:5 message:dta: "+
			"unknown field object:ConfigMap/default/bad]] "+
			"lastChange:%s objects:1 path:sub/bad.yaml state:failed]", c.dir, c.path("sub/bad.yaml"), bad["lastChange"])
		if got := fmt.Sprint(bad); got != want {
			t.Errorf(" got %s\nwant %s", got, want)
		}
	})

	t.Run("kubectl and metrics", func(t *testing.T) {
		c := server.in(t)
		c.awaitOutput("kubectl -n kube-system get configmaps -l lite.internal/manifests=file -o jsonpath={..data}",
			`"objects":"3","path":"app.yaml","state":"applied"`, "bad.yaml:5")
		c.awaitOutput("kubectl -n kube-system get events", "Applied", "Warning", "bad.yaml:5")
		for sample, want := range map[string]float64{
			`files\{state="applied"`: 1, `files\{state="failed"`: 1, `objects\{state="applied"`: 3, `problems`: 1,
		} {
			if got := c.metric("lite_manifests_" + sample); got != want {
				t.Errorf("%s is %v, want %v", sample, got, want)
			}
		}
	})

	t.Run("diff", func(t *testing.T) {
		c, trial := server.in(t), t.TempDir()
		version := c.get("cm/a").GetResourceVersion()
		c.Lite(t, "manifests", "diff").Expect(t, 1, "bad.yaml:5")
		c.Lite(t, "manifests", "diff", c.path("app.yaml")).Expect(t, 0, "Nothing would change")
		c.write(files{trial + "/app.yaml": configMap("a", "new") + deployment("web") + widgetCRD("") + widget("w", "size: 1")})
		for _, path := range []string{trial, trial + "/app.yaml"} {
			out := c.Lite(t, "manifests", "diff", path).Expect(t, 0,
				"# update ConfigMap/default/a", "-  k: old\n+  k: new\n", "# delete ConfigMap/default/b",
				"# create Widget.example.com/default/w").Stdout
			if strings.Contains(out, "Deployment") || strings.Contains(out, "lite.internal") {
				t.Errorf("the diff shows what does not change:\n%s", out)
			}
		}
		c.Lite(t, "manifests", "diff", "--as", "other", trial).Expect(t, 1, "also declared in "+c.path("app.yaml"))
		c.Lite(t, "manifests", "diff", trial+"/missing").Expect(t, 1, "no such file")
		if _, err := c.lookUp("crd/widgets.example.com"); err == nil || c.get("cm/a").GetResourceVersion() != version {
			t.Error("a diff changed the cluster")
		}
	})

	t.Run("only administrators reach the endpoints", func(t *testing.T) {
		config := rest.CopyConfig(server.REST)
		config.Impersonate.UserName = "nobody"
		client, err := rest.HTTPClientFor(config)
		server.in(t).must(err)
		for path, method := range map[string]string{manifests.ReportPath: http.MethodGet, manifests.PrunePath: http.MethodPost} {
			request, err := http.NewRequestWithContext(t.Context(), method, config.Host+path, strings.NewReader("{}"))
			server.in(t).must(err)
			response, err := client.Do(request)
			server.in(t).must(err)
			if _ = response.Body.Close(); response.StatusCode != http.StatusForbidden {
				t.Errorf("%s answers %s", path, response.Status)
			}
		}
	})

	t.Run("check knows the scope of every served kind", func(t *testing.T) {
		lists, err := server.Client.Discovery().ServerPreferredResources()
		server.in(t).must(err)
		checker := offline.NewChecker()
		for _, list := range lists {
			group := schema.FromAPIVersionAndKind(list.GroupVersion, "").Group
			for _, r := range list.APIResources {
				namespaced, known := checker.Scope(parse.Kind{Group: group, Kind: r.Kind})
				if slices.Contains(r.Verbs, "patch") && (!known || namespaced != r.Namespaced) {
					t.Errorf("%s in %s: check says known %v, namespaced %v", r.Kind, list.GroupVersion, known, namespaced)
				}
			}
		}
	})
}

func TestVerbsWithoutServer(t *testing.T) {
	t.Parallel()
	bad := harness.WriteFile(t, filepath.Join(t.TempDir(), "bad.yaml"), object("v1", "ConfigMap", "bad", "dta: {}"))
	harness.Lite(t, "manifests", "check", filepath.Join(harness.Root(), "manifests", "examples")).Expect(t, 0, "0 errors")
	harness.Lite(t, "manifests", "check", bad).Expect(t, 1, bad+":5: ConfigMap/default/bad: dta: unknown field")
	harness.Lite(t, "manifests", "check", bad, "-o", "json").Expect(t, 1, `"line": 5`)
	harness.Lite(t, "manifests", "check").Expect(t, 2, "name the file")
	for _, verb := range []string{"list", "diff", "prune"} {
		harness.Lite(t, "manifests", verb, "--data-dir", t.TempDir()).Expect(t, 1, "no server is running")
	}
}
