package device

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	h "github.com/lite/lite/test/harness"
)

const deadBackends = `
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.dead.example.com}
spec: {group: dead.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: dead}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: open}
webhooks:
  - name: open.example.com
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: default, name: dead}}
    rules: [{operations: ["*"], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: dead}
webhooks:
  - name: closed.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: default, name: dead}}
    rules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"]}]`

func statusIs(t *testing.T, s *h.Server, code int, phrases ...string) string {
	t.Helper()
	var r h.Result
	h.Eventually(t, fmt.Sprint("a status with ", phrases), func() error {
		r = s.Lite(t, "status")
		for _, phrase := range phrases {
			if !strings.Contains(r.Stdout, phrase) {
				return fmt.Errorf("%v", r)
			}
		}
		if r.Code != code {
			return fmt.Errorf("%v", r)
		}
		return nil
	})
	return r.Stdout
}

func TestNoBackendAtBoot(t *testing.T) {
	t.Parallel()
	s := h.Start(t, "--node=simulated")
	s.Apply(t, deadBackends)
	s.Stop(t)

	s = h.StartIn(t, s.Dir, "--node=simulated")
	remedies := []string{"kubectl delete validatingwebhookconfiguration dead", "kubectl delete apiservice v1.dead.example.com"}
	if text := statusIs(t, s, 3, append(remedies, "degraded: api", "closed.example.com")...); strings.Contains(text, "open.example.com") {
		t.Errorf("a webhook that fails open blocks nothing:\n%s", text)
	}
	s.Lite(t, "kubectl", "create", "namespace", "after").Expect(t, 1, "closed.example.com")
	s.Lite(t, strings.Fields(remedies[0])...).Expect(t, 0)
	s.KubectlShows(t, "created", "create", "namespace", "after")
	s.Lite(t, strings.Fields(remedies[1])...).Expect(t, 0)

	hook := httptest.NewTLSServer(nil)
	s.Apply(t, h.Webhook(hook, "secrets"))
	statusIs(t, s, 0)
	hook.Close()
	statusIs(t, s, 3, "secrets.example.com has no backend", "connection refused")
}

// The hour is in package logging's tests. This is the way to the journal.
func TestAnUnfixedErrorIsLoggedOnce(t *testing.T) {
	t.Parallel()
	dir, journal := h.NewDir(t), h.Must(os.Create(filepath.Join(t.TempDir(), "journal")))
	defer func() { _ = journal.Close() }()
	var stat unix.Stat_t
	must(t, unix.Fstat(int(journal.Fd()), &stat))
	h.WriteFile(t, filepath.Join(dir.Manifests(), "bad.yaml"), "kind: [")
	cmd := h.ServerCommand(t, dir)
	cmd.Env, cmd.Stderr = append(cmd.Env, fmt.Sprintf("JOURNAL_STREAM=%d:%d", stat.Dev, stat.Ino)), journal
	s := h.Launch(t, dir, cmd)
	s.WaitReady(t)

	for i := range 200 {
		h.WhoAmI(t, s.WithToken(fmt.Sprint("wrong-", i)))
		h.WriteFile(t, filepath.Join(dir.Manifests(), "good.yaml"),
			fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: good}, data: {n: '<%d>'}}", i))
	}
	s.KubectlShows(t, "<199>", "get", "configmap", "good", "-o", "jsonpath={.data.*}")
	s.Stop(t)

	log := string(h.Must(os.ReadFile(journal.Name())))
	for _, phrase := range []string{"bad.yaml", "Unable to authenticate"} {
		var lines []string
		for line := range strings.Lines(log) {
			if strings.Contains(line, phrase) {
				lines = append(lines, line)
			}
		}
		if len(lines) != 1 || !strings.HasPrefix(lines[0], "<4>") {
			t.Errorf("want %q once, as a warning, in:\n%s", phrase, log)
		}
	}
}

func TestHeapOutgrowsTheSoftLimit(t *testing.T) {
	t.Parallel()
	dir := h.NewDir(t)
	cmd := h.ServerCommand(t, dir, "--node=simulated")
	cmd.Env = append(cmd.Env, "GOMEMLIMIT=32MiB")
	s := h.Launch(t, dir, cmd)
	s.WaitReady(t)
	expectWork(t, s, "app")
	s.Lite(t, "status").Expect(t, 0, "cannot keep to the GOMEMLIMIT of 32 MiB")
	if n := strings.Count(s.Log(), "GOMEMLIMIT"); n != 1 {
		t.Errorf("%d warnings", n)
	}
	// Held to its limit, the collector would start again after every few hundred kilobytes.
	const allocated, cycles = "go_gc_heap_allocs_bytes_total", "go_gc_cycles_total_gc_cycles_total"
	bytes, collections := s.Metric(t, allocated), s.Metric(t, cycles)
	for range 200 {
		h.Must(s.Client.RbacV1().RESTClient().Get().Resource("clusterroles").SetHeader("Accept", "application/json").DoRaw(t.Context()))
	}
	bytes, collections = s.Metric(t, allocated)-bytes, s.Metric(t, cycles)-collections
	t.Logf("%.0f collections for %.0f MiB", collections, bytes/(1<<20))
	if bytes/collections < 3<<20 {
		t.Error("the collector runs without pause")
	}
}
