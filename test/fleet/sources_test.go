package fleet

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lite/lite/pkg/status"
	h "github.com/lite/lite/test/harness"
)

func TestADeviceFollowsItsSource(t *testing.T) {
	t.Parallel()
	registry, host := newRegistry(t)
	var lastPost atomic.Value
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		lastPost.Store(string(body))
	}))
	defer receiver.Close()
	source, values := "oci://"+host+"/site:stable", h.WriteFile(t, filepath.Join(t.TempDir(), "values.yaml"), "till: 007\n")
	flags := []string{
		"--manifests-source", source, "--manifests-public-key", publicKey, "--manifests-poll-interval=1s", "--manifests-health-timeout=0",
		"--node-name=dev1", "--manifests-values", values, "--sops-age-key-file", filepath.Join(sopsFiles, "age.key"),
		"--report-url", receiver.URL, "--report-interval=1s",
	}
	s := h.Start(t, flags...)
	sync := func(code int, phrase string, args ...string) {
		t.Helper()
		s.Lite(t, append([]string{"manifests", "sync"}, args...)...).Expect(t, code, phrase)
	}
	sync(1, "404")
	s.Lite(t, "status").Expect(t, 3, "running no bundle")

	encrypted := string(h.Must(os.ReadFile(filepath.Join(sopsFiles, "encrypted/part.yaml"))))
	site := files{
		"till.yaml": "# lite.internal/fill\n" + configMap("till", "$(device.name)/$(device.values.till)"), "secret.yaml": encrypted,
		"k/kustomization.yaml": "resources: [a.yaml]\n", "k/a.yaml": configMap("a", "one"),
	}
	old := filepath.Join(t.TempDir(), "old.tar.gz")
	push(t, site, old)
	first := push(t, site.with(files{"gone.yaml": configMap("gone", "")}), source)
	await(t, s, "configmap/till", ".data.value", "dev1/007")
	await(t, s, "secret/db", ".data.password", base64.StdEncoding.EncodeToString([]byte("hunter2")))
	await(t, s, "configmap/gone", ".kind", "ConfigMap")
	s.Lite(t, "manifests", "list", "--objects").Expect(t, 0, "ConfigMap/default/a", source, status.ShortDigest(first))
	h.Eventually(t, "a report", func() error {
		if body, _ := lastPost.Load().(string); !strings.Contains(body, first) || !strings.Contains(body, `"state":"ready"`) {
			return errors.New(body)
		}
		return nil
	})
	h.WriteFile(t, values, "till: 008\n") // lite comes to look at it meanwhile

	// None of these changes anything.
	site["k/a.yaml"] = configMap("a", "two")
	tryPush(t, site, source).Expect(t, 0)
	sync(1, "is not signed")
	s.Lite(t, "status").Expect(t, 3, "is not signed")
	sync(1, "not after the applied one's", old)
	push(t, site.with(files{"z.yaml": "{apiVersion: v1, kind: Service, metadata: {name: z}, spec: {ports: [{port: 99999}]}}"}), source)
	sync(1, "z.yaml:1: Service/default/z")
	push(t, site.with(files{"secret.yaml": strings.Replace(encrypted, "name: db", "name: dc", 1)}), source)
	sync(1, "secret.yaml: it was changed after SOPS")
	push(t, site.with(files{"service.yaml": string(h.Must(os.ReadFile("testdata/service.yaml")))}), source)
	sync(1, "spec.externalName: Invalid value: [redacted]")
	push(t, site, source, "--rollout=79")
	sync(0, "this one follows at 80%")
	outside := h.WriteFile(t, filepath.Join(t.TempDir(), "outside.yaml"), configMap("outside", ""))
	tryPush(t, files{"kustomization.yaml": "resources: [" + outside + "]"}, source).Expect(t, 1, "outside the bundle")
	keyed := files{"a.yaml": configMap("a", "")}.write(t, t.TempDir())
	inside := h.WriteFile(t, filepath.Join(keyed, "signer.key"), string(h.Must(os.ReadFile(privateKey))))
	h.Run(t, h.Command(t, "manifests", "push", "--key", inside, keyed, source)).Expect(t, 2, "would get the private key")
	if a, now := lookUp(t, s, "configmap/a", ".data.value"), s.Status(t).Sources[0]; a != "one" || now.Digest != first {
		t.Fatalf("got %s from %+v", a, now)
	}

	await(t, s, "configmap/till", ".data.value", "dev1/008")

	// A local file wins, and what has left the bundle goes.
	files{"mine.yaml": configMap("till", "mine")}.write(t, s.Dir.Manifests())
	second := push(t, site, source, "--rollout=80")
	await(t, s, "configmap/a", ".data.value", "two")
	await(t, s, "configmap/till", ".data.value", "mine")
	awaitGone(t, s, "configmap/gone")

	// For another leader, and for a backup.
	record := h.Must(s.Client.CoreV1().Secrets("kube-system").Get(t.Context(), "lite-sources", metav1.GetOptions{})).Data
	if text := fmt.Sprintf("%s", record); !strings.Contains(text, second) {
		t.Errorf("the cluster has the record %s", text)
	}

	before := listing(t, s.Dir.Sources())
	sync(0, "applied")
	s.Kill()
	registry.Close()
	s = h.StartIn(t, s.Dir, flags...)
	s.Lite(t, "kubectl", "delete", "configmap/a").Expect(t, 0, "k/kustomization.yaml of the directory that was pushed")
	await(t, s, "configmap/a", ".data.value", "two")
	sync(1, "cannot fetch the bundle")
	s.Lite(t, "status").Expect(t, 0, "unreachable; running "+status.ShortDigest(second))
	if after := listing(t, s.Dir.Sources()); after != before {
		t.Errorf("polls or a start have written:\n%s\n%s", before, after)
	}
	sync(0, "signed", "--force", old)
	await(t, s, "configmap/a", ".data.value", "one")
}

// listing has the times of all files, and fails if one has the secret in the clear.
func listing(t *testing.T, dir string) (text string) {
	_ = filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if content, _ := os.ReadFile(name); err != nil || bytes.Contains(content, []byte("hunter2")) {
			t.Fatal(name, err)
		}
		text += fmt.Sprintln(name, info.ModTime())
		return nil
	})
	return text
}

func TestTheHealthGate(t *testing.T) {
	t.Parallel()
	const claims = `persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}],`
	prunable := func(name string) string {
		return `{apiVersion: v1, kind: Namespace, metadata: {name: ` + name + `, annotations: {lite.internal/prune: "true"}}}`
	}
	_, host := newRegistry(t)
	source := "oci://" + host + "/site:stable"
	flags := func(timeout string) []string {
		return []string{"--node=simulated", "--manifests-source", source, "--manifests-public-key", publicKey, "--manifests-health-timeout", timeout}
	}
	site := files{"db.yaml": workload("StatefulSet", "db", "ready", "", "")}
	good := push(t, site.with(files{"old.yaml": workload("StatefulSet", "old", "ready", claims, "")}), source)
	s := h.Start(t, flags("1h")...)
	await(t, s, "statefulset/db", ".status.availableReplicas", "1")
	await(t, s, "statefulset/old", ".status.availableReplicas", "1")
	await(t, s, "persistentvolumeclaim/data-old-0", ".metadata.ownerReferences[0].name", "old")
	oldClaim := lookUp(t, s, "persistentvolumeclaim/data-old-0", ".metadata.uid")

	// The trial has time for all of it to come about, and goes on after a kill with less.
	bad := push(t, site.with(files{
		"db.yaml": workload("StatefulSet", "db", "crash", "", ""), "new.yaml": workload("StatefulSet", "new", "ready", claims, ""),
		"ns.yaml": prunable("plain"), "app.tgz": h.Chart("app", "1.0.0", files{"templates/ns.yaml": prunable("charted")}),
	}), source)
	s.Lite(t, "manifests", "sync").Expect(t, 0, status.ShortDigest(bad))
	await(t, s, "namespace/charted", ".status.phase", "Active")
	await(t, s, "persistentvolumeclaim/data-new-0", ".metadata.ownerReferences[0].name", "new")
	await(t, s, "pod/db-0", ".status.containerStatuses[0].ready", "false")
	await(t, s, "statefulset/db", ".status.availableReplicas", "0")
	awaitGone(t, s, "statefulset/old")
	s.Kill()

	s = h.StartIn(t, s.Dir, flags("2s")...)
	s.Lite(t, "manifests", "sync", "--wait").Expect(t, 1, "rolled-back")
	awaitList(t, s, "/api/v1/events", "BundleRolledBack")
	s.Lite(t, "status").Expect(t, 3, "went back from the bundle "+status.ShortDigest(bad), "StatefulSet default/db", "running "+status.ShortDigest(good))
	if n := s.Metric(t, `lite_manifests_bundles_total\{reason="BundleRolledBack"`); n != 1 {
		t.Errorf("the metric is %v", n)
	}
	await(t, s, "pod/db-0", ".status.containerStatuses[0].ready", "true")
	awaitGone(t, s, "statefulset/new")
	awaitList(t, s, "/apis/helm.cattle.io/v1/helmcharts", `"items":[]`)
	for _, object := range []string{
		"namespace/plain", "namespace/charted", "persistentvolumeclaim/data-new-0", "persistentvolumeclaim/data-old-0",
	} {
		if doom := lookUp(t, s, object, ".metadata.deletionTimestamp"); doom != "" {
			t.Errorf("%s is being deleted", object)
		}
	}
	await(t, s, "statefulset/old", ".status.availableReplicas", "1")
	if lookUp(t, s, "persistentvolumeclaim/data-old-0", ".metadata.uid") != oldClaim {
		t.Error("the StatefulSet that the bad bundle lacked has lost its claim")
	}
	s.Lite(t, "manifests", "sync").Expect(t, 1, "rolled-back", status.ShortDigest(good))

	// What was sick before is no reason to go back.
	s.Kubectl(t, "annotate", "--overwrite", "pod/db-0", "lite.internal/simulate=unready")
	s.Kubectl(t, "wait", "--for=jsonpath={.status.availableReplicas}=0", "--timeout=2m", "statefulset/db")
	// Only files that are applied already are in it, so nothing else has to happen within the short timeout.
	next := push(t, site, source)
	s.Lite(t, "manifests", "sync").Expect(t, 0, status.ShortDigest(next))
	awaitList(t, s, "/api/v1/events", next+" is healthy")
}
