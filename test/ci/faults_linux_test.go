package ci

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "github.com/lite/lite/test/harness"
)

func podYAML(name, container, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: main, image: app, %s}], %s}}\n",
		name, container, spec)
}

func podIsReady(t *testing.T, s *h.Server, name string) func() error {
	return func() error {
		pod := h.Must(s.Client.CoreV1().Pods("default").Get(t.Context(), name, metav1.GetOptions{}))
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue && pod.Status.PodIP != "" {
				return nil
			}
		}
		return fmt.Errorf("%s is not ready: %v", name, pod.Status)
	}
}

func TestSimulatedPodsFailAsRealOnesDoAndRecover(t *testing.T) {
	const mount, config, creating = "volumeMounts: [{name: v, mountPath: /v}]", "CreateContainerConfigError", "ContainerCreating"
	const items, setUp = "items: [{key: k, path: k}]", `FailedMount MountVolume.SetUp failed for volume "v" : `
	env := func(from string) string { return "env: [{name: A, valueFrom: {" + from + "}}]" }
	volume := func(source string) string { return "volumes: [{name: v, " + source + "}]" }
	cases := map[string]struct{ container, spec, waiting, event string }{
		"env-secret": {env("secretKeyRef: {name: late, key: k}"), "", config, `Failed Error: secret "late" not found`},
		"env-from":   {"envFrom: [{configMapRef: {name: late}}]", "", config, `Failed Error: configmap "late" not found`},
		"env-key":    {env("configMapKeyRef: {name: bare, key: k}"), "", config, "couldn't find key k in ConfigMap default/bare"},
		"init": {
			"", "initContainers: [{name: i, image: app, envFrom: [{secretRef: {name: late}}]}]",
			"PodInitializing", `Failed Error: secret "late" not found`,
		},
		"secret":     {mount, volume("secret: {secretName: late}"), creating, setUp + `secret "late" not found`},
		"secret-key": {mount, volume("secret: {secretName: bare, " + items + "}"), creating, "references non-existent secret key: k"},
		"projected": {
			mount, volume("projected: {sources: [{configMap: {name: bare, " + items + "}}]}"),
			creating, setUp + "configmap references non-existent config key: k",
		},
		"claim": {
			mount, "nodeName: simulated, " + volume("persistentVolumeClaim: {claimName: late}"),
			creating, `error processing PVC default/late: failed to fetch PVC from API server: persistentvolumeclaims "late" not found`,
		},
		"token": {
			"volumeMounts: [{name: kube-api-access-own, mountPath: /v}]",
			"volumes: [{name: kube-api-access-own, projected: {sources: [{secret: {name: late}}]}}]", creating, `secret "late" not found`,
		},
		"image-volume": {mount, volume("image: {reference: 'App:'}"), "InvalidImageName", "Failed Error: InvalidImageName"},

		"image": {"", "initContainers: [{name: i, image: 'App:'}]", "PodInitializing", "Failed Error: InvalidImageName"},
		"root":  {"securityContext: {runAsUser: 0}", "securityContext: {runAsNonRoot: true}", config, "runAsUser breaks non-root policy"},

		"optional": {
			mount + ", " + env("secretKeyRef: {name: bare, key: k, optional: true}"),
			volume("configMap: {name: never, optional: true}"), "", "",
		},
		"unused":   {"", volume("secret: {secretName: never}"), "", ""},
		"non-root": {"securityContext: {runAsUser: 1}", "securityContext: {runAsNonRoot: true, runAsUser: 0}", "", ""},
	}
	objects := func(name, data string) string {
		const object = "---\n{apiVersion: v1, kind: %s, metadata: {name: %s}, data: {%s}}\n"
		return fmt.Sprintf(object, "Secret", name, data) + fmt.Sprintf(object, "ConfigMap", name, data)
	}
	s, pods := h.Start(t, "--node=simulated"), objects("bare", "")
	for name, c := range cases {
		pods += podYAML(name, c.container, c.spec)
	}
	s.Apply(t, pods)
	core := s.Client.CoreV1()
	for name, c := range cases {
		if c.waiting == "" {
			h.Eventually(t, name, podIsReady(t, s, name))
			continue
		}
		h.Eventually(t, name, func() error {
			status := h.Must(core.Pods("default").Get(t.Context(), name, metav1.GetOptions{})).Status
			all := status.ContainerStatuses
			if status.Phase != corev1.PodPending || len(all) == 0 || all[0].State.Waiting.Reason != c.waiting {
				return fmt.Errorf("its status is %v", status)
			}
			var events string
			its := metav1.ListOptions{FieldSelector: "involvedObject.name=" + name}
			for _, e := range h.Must(core.Events("default").List(t.Context(), its)).Items {
				events += e.Reason + " " + e.Message + "\n"
			}
			if !strings.Contains(events, c.event) {
				return fmt.Errorf("its events are %s", events)
			}
			return nil
		})
	}

	s.Kubectl(t, "set", "image", "pod/image", "i=app")
	s.Apply(t, objects("bare", "k: dg==")+objects("late", "k: dg==")+`---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: late},
 spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}`)
	for name := range cases {
		if name != "root" && name != "image-volume" { // these fields cannot change
			h.Eventually(t, name, podIsReady(t, s, name))
		}
	}
	// What runs does not miss a Secret, and what never ran can be deleted.
	s.Kubectl(t, "delete", "secret", "late")
	s.Kubectl(t, "label", "pods", "--all", "looked=again")
	s.Kubectl(t, "delete", "pod", "root")
	for _, name := range []string{"env-secret", "secret"} {
		if err := podIsReady(t, s, name)(); err != nil {
			t.Error(err)
		}
	}
}

func TestSeveralSimulatedNodes(t *testing.T) {
	h.Lite(t, "run", "--simulated-node=a,gpu=yes:Never", "--", "true").Expect(t, 2, "NoSchedule")
	h.Lite(t, "run", "--simulated-node=a", "--simulated-node=a", "--", "true").Expect(t, 2, "twice")
	h.Lite(t, "run", "--simulated-node=a,zone=east,zone=west", "--", "true").Expect(t, 2, "zone twice")

	s := h.Start(t, "--node=simulated",
		"--simulated-node=a,zone=east", "--simulated-node=b,zone=west", "--simulated-node=c,gpu=yes:NoSchedule")
	s.Apply(t, `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: main, image: app}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: web}}}`)
	runsOn := func(want string) {
		t.Helper()
		s.Kubectl(t, "rollout", "status", "deployment/web", "--timeout=60s")
		s.KubectlShows(t, "["+want+"]", "get", "pods", "--sort-by=.spec.nodeName", "-o", "jsonpath=[{.items[*].spec.nodeName}]")
	}
	runsOn("a b")
	s.Kubectl(t, "drain", "a")
	s.KubectlShows(t, "Pending", "get", "pods")
	s.Apply(t, `{apiVersion: v1, kind: Node,
  metadata: {name: d, labels: {lite.internal/simulated: "true", topology.kubernetes.io/zone: north}}}`)
	runsOn("b d")
	s.Lite(t, "kubectl", "get", "--raw", "/api/v1/nodes/d/proxy/metrics").Expect(t, 1, "nothing runs")
}

func TestAFailedRunNamesClaimsAndJobsButNothingThatWasMended(t *testing.T) {
	cmd, _ := run(t, "--", "sh", "-c", `"$LITE" kubectl apply -f - || exit
		for reason in ProvisioningFailed BackoffLimitExceeded Mended; do
			until "$LITE" kubectl get events | grep -q $reason; do sleep 0.1; done
		done
		exit 5`)
	const event = `---
{apiVersion: v1, kind: Event, metadata: {name: %s}, type: %s, reason: %s, lastTimestamp: "2026-01-01T00:00:00Z",
 involvedObject: {kind: ReplicaSet, namespace: default, name: web, uid: web}}
`
	cmd.Stdin = strings.NewReader(`---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
 spec: {storageClassName: fast, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {backoffLimit: 0, template: {
 metadata: {annotations: {lite.internal/simulate: crash}}, spec: {restartPolicy: OnFailure, containers: [{name: main, image: app}]}}}}
` + fmt.Sprintf(event, "b", "Warning", "FailedCreate") + fmt.Sprintf(event, "a", "Normal", "Mended"))
	result := h.Run(t, cmd).Expect(t, 5, "job default/migrate: BackoffLimitExceeded",
		`persistentvolumeclaim default/data: ProvisioningFailed: storageclass.storage.k8s.io "fast" not found`)
	if strings.Contains(result.Stderr, "FailedCreate") {
		t.Errorf("a success in the same second did not overrule the warning:\n%s", result.Stderr)
	}
}

func TestAFailedRunExplainsItself(t *testing.T) {
	const why = `pod default/web: CreateContainerConfigError: secret "absent" not found`
	dir := filepath.Join(t.TempDir(), "artifacts")
	cmd, _ := run(t, "--artifacts-dir", dir, "--", "sh", "-c", `"$LITE" kubectl apply -f - &&
		"$LITE" kubectl wait pod/web --for=jsonpath={.status.containerStatuses[0].state.waiting} && exit 5`)
	cmd.Stdin = strings.NewReader(podYAML("web", "envFrom: [{secretRef: {name: absent}}]", "") +
		"---\n{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: swordfish}}\n" +
		"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: app.v1, labels: {owner: helm}}, data: {release: swordfish}}")
	h.Run(t, cmd).Expect(t, 5, why, dir)
	for name, want := range map[string]string{
		"unready.txt": why, "lite.log": "serving the API", "events.txt": "Scheduled",
		"objects/pods.yaml": "name: web", "objects/secrets.yaml": "password: (removed)", "objects/configmaps.yaml": "release: (removed)",
	} {
		got := string(h.Must(os.ReadFile(filepath.Join(dir, name))))
		if !strings.Contains(got, want) || strings.Contains(got, "swordfish") || strings.Contains(got, "c3dvcmRmaXNo") {
			t.Errorf("%s lacks %q, or has the password:\n%s", name, want, got)
		}
	}
	cmd, _ = run(t, "--artifacts-dir", dir, "--", "true")
	h.Run(t, cmd).Expect(t, 2, "is not empty")

	parent := t.TempDir()
	cmd, _ = run(t, "--artifacts-dir", filepath.Join(parent, "out", "artifacts"), "--", "true")
	h.Run(t, cmd).Expect(t, 0)
	expectEmpty(t, parent)
}
