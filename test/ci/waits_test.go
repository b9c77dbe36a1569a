package ci

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	h "github.com/lite/lite/test/harness"
)

// The scenarios here are tests of the outcome, and benchmarks of the time it takes.

var create = metav1.CreateOptions{}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

// deleteNamespaces fills namespaces, deletes them, and returns how long they took to go.
func deleteNamespaces(t testing.TB, s *h.Server, count int) time.Duration {
	ctx, core := t.Context(), s.Client.CoreV1()
	var names []string
	for range count {
		name := h.Must(core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "gone-"}}, create)).Name
		names = append(names, name)
		h.Must(core.ConfigMaps(name).Create(ctx, &corev1.ConfigMap{ObjectMeta: named("settings")}, create))
		h.Eventually(t, "a pod", func() error { _, err := core.Pods(name).Create(ctx, h.Pod("app"), create); return err })
		h.Eventually(t, "it to run", func() error {
			if phase := h.Must(core.Pods(name).Get(ctx, "app", metav1.GetOptions{})).Status.Phase; phase != corev1.PodRunning {
				return errors.New(string(phase))
			}
			return nil
		})
	}
	began := time.Now()
	for _, name := range names {
		if err := core.Namespaces().Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range names {
		h.Eventually(t, "the namespace to go", s.Gone("/api/v1/namespaces/"+name))
	}
	took := time.Since(began)
	if err := s.Gone("/api/v1/namespaces/" + names[0] + "/configmaps/settings")(); err != nil {
		t.Error(err)
	}
	return took
}

// installKind installs a CRD and applies its first object as soon as that is possible.
func installKind(
	t testing.TB, s *h.Server, kind string,
) (apply func(name string) (*unstructured.Unstructured, error), remove func(name string) error) {
	var crd unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(h.CRD(kind)), &crd); err != nil {
		t.Fatal(err)
	}
	h.Must(s.Dynamic.Resource(crd.GroupVersionKind().GroupVersion().WithResource("customresourcedefinitions")).Create(t.Context(),
		&crd, create))
	objects := s.Dynamic.Resource(schema.GroupVersionResource{
		Group: "example.com", Version: "v1", Resource: strings.ToLower(kind) + "s",
	}).Namespace("default")
	return func(name string) (*unstructured.Unstructured, error) {
			var object unstructured.Unstructured
			object.SetAPIVersion("example.com/v1")
			object.SetKind(kind)
			object.SetName(name)
			return objects.Apply(t.Context(), name, &object, metav1.ApplyOptions{FieldManager: "test"})
		}, func(name string) error {
			return objects.Delete(t.Context(), name, metav1.DeleteOptions{})
		}
}

// collectNewKind returns the time from installing a CRD until a dependant of its first, deleted object is gone.
func collectNewKind(t testing.TB, s *h.Server, kind string) time.Duration {
	began := time.Now()
	apply, remove := installKind(t, s, kind)
	var owner *unstructured.Unstructured
	h.Eventually(t, "the owner", func() (err error) { owner, err = apply("owner"); return err })
	dependant := &corev1.ConfigMap{ObjectMeta: named(strings.ToLower(kind))}
	dependant.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
	h.Must(s.Client.CoreV1().ConfigMaps("default").Create(t.Context(), dependant, create))
	if err := remove("owner"); err != nil {
		t.Fatal(err)
	}
	h.Eventually(t, "the dependant to go", s.Gone("/api/v1/namespaces/default/configmaps/"+dependant.Name))
	return time.Since(began)
}

// limitNewKind returns the time from installing a CRD until an older quota admits one object.
func limitNewKind(t testing.TB, s *h.Server, kind string) time.Duration {
	quotas := s.Client.CoreV1().ResourceQuotas("default")
	h.Must(quotas.Create(t.Context(), &corev1.ResourceQuota{ObjectMeta: named(strings.ToLower(kind)), Spec: corev1.ResourceQuotaSpec{
		Hard: corev1.ResourceList{corev1.ResourceName("count/" + strings.ToLower(kind) + "s.example.com"): resource.MustParse("1")},
	}}, create))
	h.Eventually(t, "the quota's first count", func() error {
		if h.Must(quotas.Get(t.Context(), strings.ToLower(kind), metav1.GetOptions{})).Status.Hard == nil {
			return errors.New("no status")
		}
		return nil
	})
	began := time.Now()
	apply, _ := installKind(t, s, kind)
	h.Eventually(t, "the first object", func() error { _, err := apply("first"); return err })
	took := time.Since(began)
	h.Eventually(t, "the second to be refused", func() error {
		if _, err := apply("second"); err == nil {
			t.Fatal("the quota admits two")
		} else if !strings.Contains(err.Error(), "exceeded quota") {
			return err
		}
		return nil
	})
	return took
}

// The bounds here are no targets for speed. Each is the least that upstream's wait would take on any machine, and it is
// the quickest of several tries that has to beat it, so a busy machine does not fail the test.
func TestNoFixedWaits(t *testing.T) {
	s := h.Start(t, "--node=simulated") // at the default, reduced request rate
	deleteNamespaces(t, s, 20)
	// Upstream reads discovery every 30 s. A try that begins just after one that has waited for it waits all but the whole period.
	const namespaceGrace, discoveryWait = 5 * time.Second, 20 * time.Second
	kinds := 0
	newKind := func() string { kinds++; return fmt.Sprintf("Kind%dx", kinds) }
	for _, c := range []struct {
		name string
		wait time.Duration
		try  func() time.Duration
	}{
		{"deleting a namespace", namespaceGrace, func() time.Duration { return deleteNamespaces(t, s, 1) }},
		{"collecting a new kind", discoveryWait, func() time.Duration { return collectNewKind(t, s, newKind()) }},
		{"counting a new kind", discoveryWait, func() time.Duration { return limitNewKind(t, s, newKind()) }},
	} {
		c.try() // it might have come just before the period's end
		quick := false
		for range 3 {
			quick = quick || c.try() < c.wait
		}
		if !quick {
			t.Errorf("%s always takes %v or more", c.name, c.wait)
		}
	}
}

func BenchmarkWaits(b *testing.B) {
	s, kinds := h.Start(b, "--node=simulated"), 0
	newKind := func() string { kinds++; return fmt.Sprintf("Kind%dx", kinds) }
	for _, c := range []struct {
		name string
		run  func(*testing.B) time.Duration
	}{
		{"namespace", func(b *testing.B) time.Duration { return deleteNamespaces(b, s, 1) }},
		{"20 namespaces", func(b *testing.B) time.Duration { return deleteNamespaces(b, s, 20) }},
		{"garbage collection of a new kind", func(b *testing.B) time.Duration { return collectNewKind(b, s, newKind()) }},
		{"quota on a new kind", func(b *testing.B) time.Duration { return limitNewKind(b, s, newKind()) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			var times []time.Duration
			for b.Loop() {
				times = append(times, c.run(b))
			}
			h.ReportTimes(b, times)
		})
	}
}

// TestNothingSlipsIntoATerminatingNamespace holds a create in a webhook, past
// the namespace check, while its namespace is deleted.
func TestNothingSlipsIntoATerminatingNamespace(t *testing.T) {
	s, ctx := h.Start(t, "--node=simulated"), t.Context()
	held, release := make(chan struct{}, 1), make(chan struct{})
	hook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		_ = json.NewDecoder(r.Body).Decode(&review)
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: review.Request.Name == "late"}
		if review.Response.Allowed {
			held <- struct{}{}
			select {
			case <-release:
			case <-ctx.Done():
			}
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	t.Cleanup(hook.Close)
	s.Apply(t, h.Webhook(hook, "secrets"))
	s.Kubectl(t, "create", "namespace", "doomed")
	s.KubectlShows(t, "denied the request", "create", "secret", "generic", "probe", "--dry-run=server")

	secrets, created := s.Client.CoreV1().Secrets("doomed"), make(chan error, 1)
	go func() {
		_, err := secrets.Create(context.Background(), &corev1.Secret{ObjectMeta: named("late")}, create)
		created <- err
	}()
	<-held
	s.Kubectl(t, "delete", "namespace", "doomed", "--wait=false")
	if _, err := s.Client.CoreV1().ConfigMaps("doomed").Create(ctx, &corev1.ConfigMap{ObjectMeta: named("later")},
		create); !apierrors.IsForbidden(err) {
		t.Errorf("a create after the deletion gives %v", err)
	}
	// Namespaces deleted later have gone, so this one would have too.
	deleteNamespaces(t, s, 2)
	close(release)
	if err := <-created; err != nil {
		t.Fatal(err)
	}
	h.Eventually(t, "the namespace to go", s.Gone("/api/v1/namespaces/doomed"))
	if left := h.Must(secrets.List(ctx, metav1.ListOptions{})).Items; len(left) > 0 {
		t.Errorf("%s outlived its namespace", left[0].Name)
	}
}
