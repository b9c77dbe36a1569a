package ci

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "github.com/lite/lite/test/harness"
)

func TestSimulatedNode(t *testing.T) {
	s := h.Start(t, "--node=simulated")
	wait := func(t *testing.T, args ...string) {
		s.Kubectl(t, append([]string{"wait", "--timeout=90s"}, args...)...)
	}

	t.Run("is labelled", func(t *testing.T) {
		s.Lite(t, "kubectl", "get", "nodes", "-l", "lite.internal/simulated=true").Expect(t, 0, "simulated   Ready    simulated", "v1.37.2")
	})
	t.Run("rolls out, and says that nothing runs", func(t *testing.T) {
		s.Kubectl(t, "create", "deployment", "web", "--image=app:1", "--replicas=3")
		s.Kubectl(t, "expose", "deployment", "web", "--port=80")
		s.Kubectl(t, "set", "image", "deployment/web", "*=app:2")
		s.Kubectl(t, "rollout", "status", "deployment/web")
		s.KubectlShows(t, "10.42.0.", "get", "endpointslices", "-l", "kubernetes.io/service-name=web")

		s.Lite(t, "kubectl", "logs", "deployment/web").Expect(t, 0, "nothing runs")
		s.Lite(t, "kubectl", "exec", "deployment/web", "--", "true").Expect(t, 1, "nothing runs")
		s.Lite(t, "kubectl", "get", "--raw", "/api/v1/nodes/simulated/proxy/metrics").Expect(t, 1, "nothing runs")
		s.Lite(t, "kubectl", "logs", "deployment/web", "--as=nobody").Expect(t, 1, "Forbidden")
		s.Kubectl(t, "delete", "deployment", "web", "--cascade=foreground")
	})
	t.Run("lets a deleted pod terminate", func(t *testing.T) {
		s.Kubectl(t, "run", "leaving", "--image=app")
		wait(t, "--for=condition=Ready", "pod/leaving")
		began := time.Now()
		s.Kubectl(t, "delete", "pod", "leaving")
		if took := time.Since(began); took < time.Second {
			t.Errorf("it was gone in %v", took)
		}
	})
	t.Run("completes jobs", func(t *testing.T) {
		s.Kubectl(t, "create", "job", "done", "--image=app")
		wait(t, "--for=condition=Complete", "job/done")
	})
	t.Run("obeys the annotation", func(t *testing.T) {
		s.Apply(t, `
apiVersion: batch/v1
kind: Job
metadata: {name: fails}
spec:
  backoffLimit: 0
  template:
    metadata: {annotations: {lite.internal/simulate: fail}}
    spec: {restartPolicy: Never, containers: [{name: main, image: app}]}`)
		wait(t, "--for=condition=Failed", "job/fails")

		s.Kubectl(t, "run", "moody", "--image=app", "--annotations=lite.internal/simulate=unready")
		s.KubectlShows(t, "0/1     Running", "get", "pod", "moody")
		for _, step := range [][2]string{
			{"fail", "CrashLoopBackOff"}, {"redy", "CreateContainerConfigError"}, {"ready", "1/1     Running"},
		} {
			s.Kubectl(t, "annotate", "--overwrite", "pod", "moody", "lite.internal/simulate="+step[0])
			s.KubectlShows(t, step[1], "get", "pod", "moody")
		}
	})
	t.Run("binds claims", func(t *testing.T) {
		s.Apply(t, `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  selector: {matchLabels: {app: db}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: main, image: app}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`)
		s.Kubectl(t, "rollout", "status", "statefulset/db")
		volume := strings.TrimSpace(s.Kubectl(t, "get", "pvc", "data-db-1", "-o", "jsonpath={.spec.volumeName}"))
		s.Lite(t, "kubectl", "get", "pv", volume).Expect(t, 0, "Bound")
		s.Kubectl(t, "delete", "statefulset", "db")
		h.Eventually(t, "the volume to go", s.Gone("/api/v1/persistentvolumes/"+volume))
	})
	t.Run("frees the room of finished pods", func(t *testing.T) {
		for _, name := range []string{"big-1", "big-2"} {
			s.Apply(t, `
apiVersion: v1
kind: Pod
metadata: {name: `+name+`, annotations: {lite.internal/simulate: complete}}
spec: {restartPolicy: Never, containers: [{name: main, image: app, resources: {requests: {cpu: 200}}}]}`)
			wait(t, "--for=jsonpath={.status.phase}=Succeeded", "pod/"+name)
		}
	})
	t.Run("runs 200 jobs in the room for one", func(t *testing.T) {
		var jobs strings.Builder
		for i := range 200 {
			fmt.Fprintf(&jobs, `
---
apiVersion: batch/v1
kind: Job
metadata: {name: turn-%d}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: app, resources: {requests: {cpu: 200}}}]}}}`, i)
		}
		s := h.Start(t, "--node=simulated", "--kube-api-qps=-1", "--datastore-sync=off")
		s.Apply(t, jobs.String())
		h.Eventually(t, "the jobs", func() error {
			for _, job := range h.Must(s.Client.BatchV1().Jobs("default").List(t.Context(), metav1.ListOptions{})).Items {
				if job.Status.Succeeded == 0 {
					time.Sleep(time.Second) // listing them is not cheap
					return fmt.Errorf("%s has not run", job.Name)
				}
			}
			return nil
		})
	})
	t.Run("comes back", func(t *testing.T) {
		s.Kubectl(t, "delete", "node", "simulated", "--wait=false")
		s.KubectlShows(t, "simulated   Ready", "get", "nodes")
	})
}

// The namespace makes sure that the address leads nowhere, should lite dial it after all.
func TestSimulatedAddressesAreNotDialled(t *testing.T) {
	if !h.InNetworkNamespace(t) {
		return
	}
	s := h.Start(t, "--node=simulated")
	s.Kubectl(t, "run", "hook", "--image=app", "--port=443", "--expose")
	s.KubectlShows(t, "nothing runs", "get", "--raw", "/api/v1/namespaces/default/services/hook/proxy/")
	s.Apply(t, `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: hook}
webhooks:
  - name: hook.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: default, name: hook}}
    rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [secrets]}]`)
	s.KubectlShows(t, "nothing runs", "create", "secret", "generic", "any", "--dry-run=server")
}
