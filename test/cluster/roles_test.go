package cluster

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/status"
	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/bench"
)

func TestControllersRunApartFromTheAPI(t *testing.T) {
	t.Parallel()
	apiFlags := []string{"--role=api", "--https-listen-port=" + bench.FreePort(t)}
	api := h.Start(t, apiFlags...)
	api.Kubectl(t, "create", "deployment", "early", "--image=none")
	if made := api.Kubectl(t, "get", "replicasets,serviceaccounts", "-o", "name"); made != "" {
		t.Errorf("the role api has made %s", made)
	}
	api.Stop(t)

	port, kubeconfig := bench.FreePort(t), "--kubeconfig="+api.Dir.Kubeconfig()
	controllers := launch(t, "--role=controllers", kubeconfig, "--https-listen-port="+port)
	h.Eventually(t, "the wait to be logged", controllers.LogHas("is not ready"))
	ask := func(as *rest.Config, path string) (int, string) {
		as = rest.CopyConfig(as)
		as.CAData, as.Insecure = nil, true
		client := h.Must(rest.HTTPClientFor(as))
		response := h.Must(client.Get("https://127.0.0.1:" + port + path))
		defer func() { _ = response.Body.Close() }()
		return response.StatusCode, string(h.Must(io.ReadAll(response.Body)))
	}
	expect := func(as *rest.Config, path string, want int) {
		t.Helper()
		if code, body := ask(as, path); code != want {
			t.Errorf("%s gives %d, not %d: %.200s", path, code, want, body)
		}
	}
	nobody := rest.AnonymousClientConfig(api.REST)
	expect(nobody, "/healthz", http.StatusOK)
	expect(nobody, "/readyz", http.StatusInternalServerError)
	expect(api.REST, "/metrics", http.StatusUnauthorized)

	api = h.StartIn(t, api.Dir, apiFlags...)
	controllers.WaitReady(t)
	api.KubectlShows(t, "pod/early-", "get", "pods", "-o", "name")
	h.WriteFile(t, filepath.Join(controllers.Dir.Manifests(), "a.yaml"), "{apiVersion: v1, kind: ConfigMap, metadata: {name: dropped}}")
	api.KubectlShows(t, "dropped", "get", "configmaps")
	controllers.Lite(t, "manifests", "diff").Expect(t, 0, "Nothing")
	controllers.Lite(t, "console").Expect(t, 1, "on a server that has the API")

	t.Log("the API server says who may read the metrics")
	account := api.WithToken(strings.TrimSpace(api.Kubectl(t, "create", "token", "default")))
	expect(nobody, "/readyz", http.StatusOK)
	expect(nobody, "/metrics", http.StatusForbidden)
	expect(account, "/metrics", http.StatusForbidden)
	expect(account, "/api/v1/secrets", http.StatusNotFound)
	expect(account, status.Path, http.StatusForbidden)
	api.Kubectl(t, "create", "serviceaccount", "scraper")
	api.Kubectl(t, "create", "clusterrolebinding", "scraper", "--clusterrole=system:monitoring", "--serviceaccount=default:scraper")
	for _, as := range []*rest.Config{api.REST, api.WithToken(strings.TrimSpace(api.Kubectl(t, "create", "token", "scraper")))} {
		if code, body := ask(as, "/metrics"); !strings.Contains(body, "go_goroutines") {
			t.Errorf("got %d: %.200s", code, body)
		}
	}

	t.Log("a second one stands by, and takes over")
	standby := h.Start(t, "--role=controllers", kubeconfig)
	if leads(t, standby) {
		t.Error("there are two leaders")
	}
	controllers.Stop(t)
	awaitControllers(t, api, "late")
}

func TestRolesThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	whole := h.Start(t)
	limited := h.WriteFile(t, filepath.Join(t.TempDir(), "limited"), whole.Lite(t, "kubeconfig", "--user=someone").Expect(t, 0).Stdout)
	for flags, want := range map[string]string{
		"--role=controllers": "needs one",
		"--role=controllers --kubeconfig=" + os.DevNull + "/none":   "cannot use",
		"--role=controllers --kubeconfig=" + limited:                "is no administrator",
		"--role=controllers --kubeconfig=" + whole.Dir.Kubeconfig(): "--role=api",
		"--role=api --node=simulated":                               "has no node",
		"--token=lite1-x":                                           "token",
		"--datastore-endpoint=http://127.0.0.1:1":                   "cluster-secret",
		"--leader-elect-lease-duration=11s":                         "two servers could lead at once",
	} {
		h.Run(t, h.ServerCommand(t, h.NewDir(t), strings.Fields(flags)...)).Expect(t, 2, want)
	}
	whole.Lite(t, "token", "create").Expect(t, 1, "--bind-address")
}
