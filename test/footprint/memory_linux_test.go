package footprint

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	h "github.com/lite/lite/test/harness"
)

const large = 500_000

func largeSecret(i int) *corev1.Secret {
	data := make([]byte, large)
	_, _ = rand.Read(data) // it cannot fail
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("large-", i)}, Data: map[string][]byte{"data": data}}
}

// liveHeap needs a server with profiling on.
func liveHeap(t *testing.T, s *h.Server) float64 {
	for range 2 { // what pools hold outlives one collection
		s.Kubectl(t, "get", "--raw", "/debug/pprof/heap?gc=1")
	}
	return s.Metric(t, "go_gc_heap_live_bytes")
}

// A controller that waits for its first object must not queue the objects of other kinds meanwhile.
func TestDeletedObjectsAreForgotten(t *testing.T) {
	t.Parallel()
	s := h.Start(t, "--datastore-sync=off", "--kube-apiserver-arg=profiling=true")
	config := rest.CopyConfig(s.REST)
	config.QPS = -1
	pods, before := kubernetes.NewForConfigOrDie(config).CoreV1().Pods("default"), liveHeap(t, s)
	const count, size = 200, 200_000
	for i := range count {
		pod := h.Pod(fmt.Sprint("passing-", i))
		pod.Spec.Containers[0].Args = []string{strings.Repeat("x", size)}
		h.Must(pods.Create(t.Context(), pod, metav1.CreateOptions{}))
		if err := pods.Delete(t.Context(), pod.Name, metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	h.Eventually(t, "the pods to be forgotten", func() error {
		if grown := liveHeap(t, s) - before; grown > count*size/2 {
			return fmt.Errorf("after %d MB of pods have come and gone, %.0f MB more are live", count*size/1_000_000, grown/1e6)
		}
		return nil
	})
}

func TestMemoryFollowsNeitherHistoryNorPayload(t *testing.T) {
	t.Parallel()
	s := h.Start(t, "--datastore-sync=off", "--kube-apiserver-arg=profiling=true")
	before, ctx := liveHeap(t, s), t.Context()
	config := rest.CopyConfig(s.REST)
	config.QPS = -1
	secrets := kubernetes.NewForConfigOrDie(config).CoreV1().Secrets("default")
	// A client that watches and never reads must cost nothing either.
	stalled := h.Must(kubernetes.NewForConfigOrDie(s.REST).CoreV1().Secrets("default").Watch(ctx, metav1.ListOptions{}))
	defer stalled.Stop()
	const count = 60
	for i := range count {
		h.Must(secrets.Create(ctx, largeSecret(i), metav1.CreateOptions{}))
		h.Must(secrets.Update(ctx, largeSecret(0), metav1.UpdateOptions{}))
	}

	// Pages end early, and whoever asks for the data gets it.
	first := h.Must(secrets.List(ctx, metav1.ListOptions{Limit: 500}))
	if n := len(first.Items); n == 0 || n >= count || first.Continue == "" || *first.RemainingItemCount != int64(count-n) {
		t.Errorf("the first page has %d of %d Secrets, and %+v", n, count, first.ListMeta)
	}
	all := h.Must(secrets.List(ctx, metav1.ListOptions{}))
	if len(all.Items) != count || slices.ContainsFunc(all.Items, func(s corev1.Secret) bool { return len(s.Data["data"]) != large }) {
		t.Errorf("a list has %d of %d Secrets, or lacks their data", len(all.Items), count)
	}
	if table := s.Kubectl(t, "get", "secrets", "--no-headers"); strings.Count(table, " Opaque   1 ") != count {
		t.Errorf("kubectl shows\n%s", table)
	}
	table := s.Client.CoreV1().RESTClient().Get().Resource("secrets").Namespace("default").Param("includeObject",
		"Object").Param("limit", "1")
	if body := h.Must(table.SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(ctx)); len(body) < large {
		t.Errorf("a table that includes its object has %d bytes", len(body))
	}
	for range 10 {
		h.Must(secrets.List(ctx, metav1.ListOptions{Limit: 500}))
	}
	if grown := liveHeap(t, s) - before; grown > 16<<20 {
		t.Errorf("after %d MB of Secrets and as much history, %.0f MB more are live", count*large/1_000_000, grown/1e6)
	}
}

func TestAPolicyReadsItsParametersFromASecret(t *testing.T) {
	t.Parallel()
	s := h.Start(t)
	s.Apply(t, `{apiVersion: v1, kind: Secret, metadata: {name: limits}, stringData: {closed: "yes"}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: closed}
spec:
  paramKind: {apiVersion: v1, kind: Secret}
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts]}]}
  validations: [{expression: "false", messageExpression: "'the Secret says ' + string(params.data.closed)"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: closed}
spec: {policyName: closed, validationActions: [Deny], paramRef: {name: limits, namespace: default, parameterNotFoundAction: Deny}}`)
	h.Eventually(t, "the policy to read the Secret", func() error {
		if r := s.Lite(t, "kubectl", "create", "serviceaccount", "new", "--dry-run=server"); !strings.Contains(r.Stderr,
			"the Secret says eWVz") {
			return fmt.Errorf("%v", r)
		}
		return nil
	})
}

func TestAFullServerRefusesMoreAndStartsAgain(t *testing.T) {
	t.Parallel()
	h.RequireRoot(t)
	dir, join := h.NewDir(t), makeCgroup(t, 256)
	start := func() *h.Server {
		s := h.Launch(t, dir, inCgroup(h.ServerCommand(t, dir, "--datastore-sync=off", "--kube-api-qps=-1"), join, h.Binary(t)))
		s.WaitReady(t)
		return s
	}
	s := start()
	config := rest.CopyConfig(s.REST)
	config.QPS = -1
	core := kubernetes.NewForConfigOrDie(config).CoreV1()
	s.Kubectl(t, "create", "namespace", "full")
	// The garbage collector keeps these whole.
	var err error
	for i := 0; err == nil && i < 2000; i++ {
		template := &corev1.PodTemplate{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("large-", i)}, Template: corev1.PodTemplateSpec{Spec: h.Pod("").Spec},
		}
		template.Template.Spec.Containers[0].Args = []string{strings.Repeat("x", large)}
		err = core.RESTClient().Post().Namespace("full").Resource("podtemplates").MaxRetries(0).Body(template).Do(t.Context()).Error()
	}
	if !apierrors.IsTooManyRequests(err) {
		t.Fatalf("filling the memory ended with %v\n%s", err, s.Log())
	}
	// Nor can objects grow past the ceiling, while they can still shrink.
	patch := func(name, args string) error {
		body := fmt.Sprintf(`[{"op": "replace", "path": "/template/spec/containers/0/args/0", "value": %q}]`, args)
		return core.RESTClient().Patch(types.JSONPatchType).Namespace("full").Resource("podtemplates").Name(name).
			MaxRetries(0).Body([]byte(body)).Do(t.Context()).Error()
	}
	err = nil
	for i := 0; err == nil && i < 100; i++ {
		err = patch(fmt.Sprint("large-", i), strings.Repeat("x", 2*large))
	}
	if !apierrors.IsTooManyRequests(err) {
		t.Fatalf("growing the objects ended with %v\n%s", err, s.Log())
	}
	if err := patch("large-0", "short"); err != nil {
		t.Fatal(err)
	}
	h.Eventually(t, "status to say so", func() error {
		if r := s.Status(t); !strings.Contains(strings.Join(r.Problems, "\n"), "short of memory") {
			return fmt.Errorf("%v", r.Problems)
		}
		return nil
	})

	s.Kill()
	s = start()
	s.KubectlShows(t, "large-1\n", "get", "podtemplates", "-n", "full", "-o", "name")
	s.Kubectl(t, "delete", "namespace", "full")
	h.Eventually(t, "room", func() error { return s.Healthy(t) })
	s.Kubectl(t, "create", "configmap", "again")
}
