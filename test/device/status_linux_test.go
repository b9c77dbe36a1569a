package device

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "github.com/lite/lite/test/harness"
)

// fields lists the paths in a JSON object, with the last item standing for a list.
func fields(prefix string, raw json.RawMessage) (paths []string) {
	var list []json.RawMessage
	if json.Unmarshal(raw, &list) == nil && len(list) > 0 {
		raw = list[len(list)-1]
	}
	var object map[string]json.RawMessage
	if json.Unmarshal(raw, &object) != nil {
		return []string{prefix}
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		paths = append(paths, fields(strings.TrimPrefix(prefix+"."+name, "."), object[name])...)
	}
	return paths
}

// Scripts depend on these, so the list may only grow.
const stableFields = `backups.count backups.last backups.lastFile
certificates.authority certificates.expires certificates.file certificates.name certificates.subject
controllers dataDir datastore.commits datastore.compactRevision datastore.compactionLag datastore.revision datastore.sizeBytes
datastore.sync datastore.walBytes disk.freeBytes disk.sizeBytes kubeconfig kubernetesVersion
manifests.applied manifests.files manifests.held manifests.objects memory.availableBytes memory.softLimitBytes memory.usedBytes
node parts.name parts.state pid pods.failed pods.pending pods.ready pods.running pods.succeeded pods.unknown
problems role state uptimeSeconds url version warnings`

func TestStatus(t *testing.T) {
	t.Parallel()
	s := h.Start(t)
	h.Must(s.Client.CoreV1().Pods("default").Create(t.Context(), h.Pod("waiting"), metav1.CreateOptions{}))
	s.Lite(t, "backup", "create").Expect(t, 0)
	text := statusIs(t, s, 0, "ready: data-dir, listener, certificates, datastore, api, controllers, scheduler, manifests",
		"1 pending", "there is no node", "--node=", "Backups:      1, the newest of", "the first to expire is", "Memory:", " free")
	if lines := strings.Count(text, "\n"); lines > 20 {
		t.Errorf("%d lines are more than a screen:\n%s", lines, text)
	}
	h.Eventually(t, "the fields", func() error {
		if got := fields("", []byte(s.Lite(t, "status", "-o", "json").Stdout)); !slices.Equal(got, strings.Fields(stableFields)) {
			return fmt.Errorf("they are %v", got)
		}
		return nil
	})
	for _, name := range []string{"lite_build_info", `lite_part_healthy{part="manifests"}`,
		"lite_warnings", "lite_backup_last_timestamp_seconds",
		`lite_certificate_expiry_timestamp_seconds{name="serving"}`, "lite_disk_free_bytes",
		"lite_memory_available_bytes", "apiserver_request_total"} {
		if s.Metric(t, name) <= 0 {
			t.Errorf("%s is not above 0", name)
		}
	}

	watch := h.Launch(t, s.Dir, h.Command(t, "status", "--watch", "--data-dir", string(s.Dir)))
	h.Eventually(t, "a first report", watch.LogHas("State:        ready"))
	h.WriteFile(t, filepath.Join(s.Dir.Manifests(), "bad.yaml"), "kind: [")
	h.Eventually(t, "a report of the change", watch.LogHas("degraded: manifests"))
	if s.Metric(t, `lite_part_healthy{part="manifests"}`) != 0 {
		t.Error("the metric calls the manifests healthy")
	}
	s.Kubectl(t, "get", "--raw", "/readyz") // degraded is not unready

	must(t, s.Cmd.Process.Signal(syscall.SIGSTOP))
	s.Lite(t, "status").Expect(t, 1, "the API does not answer", "Datastore:")
	s.Kill()
	h.Eventually(t, "a report of the end", watch.LogHas("State:        down"))
	must(t, watch.Cmd.Process.Signal(syscall.SIGINT))
	if code := watch.Wait(t).ExitCode(); code != 1 {
		t.Errorf("--watch exits %d after a report of down", code)
	}
	s.Lite(t, "status").Expect(t, 1, "down", "no server is running", "Last version:", "Datastore:",
		"Backups:      1", "the first to expire", "killed, crashed or lost power")
	h.WriteFile(t, filepath.Join(s.Dir.PKI(), "client-ca.key"), "noise")
	s.Lite(t, "status").Expect(t, 1, "cannot load the key", "client-ca.key")
}

func TestReadyzNamesThePartThatIsStarting(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	hook := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }))
	defer hook.Close()
	defer close(release)
	s := h.Start(t)
	s.KubectlShows(t, "[+]lite-manifests ok", "get", "--raw", "/readyz?verbose")
	s.Apply(t, h.Webhook(hook, "secrets"))
	s.Stop(t)

	h.WriteFile(t, filepath.Join(s.Dir.Manifests(), "held.yaml"), "{apiVersion: v1, kind: Secret, metadata: {name: held}}")
	s = h.Launch(t, s.Dir, h.ServerCommand(t, s.Dir))
	h.Eventually(t, "the controllers", s.LogHas("running the controllers"))
	s.Connect(t)
	h.Eventually(t, "one failing check", func() error {
		body, err := s.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Param("verbose", "").DoRaw(t.Context())
		if text := string(body); err == nil || !strings.Contains(text, "[+]lite-scheduler ok") ||
			!strings.Contains(text, "[-]lite-manifests") {
			return fmt.Errorf("%v: %s", err, text)
		}
		return nil
	})
}
