package helm

import (
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/kubernetes/pkg/apis/core"
	"sigs.k8s.io/yaml"

	"github.com/lite/lite/pkg/controllers/helm/job"
	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/status"
)

func TestAnAdministratorBecomesTheAuthorOnlyByAccepting(t *testing.T) {
	read := func(text string) *unstructured.Unstructured {
		o := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(text), &o.Object); err != nil {
			t.Fatal(err)
		}
		return o
	}
	old := read("{metadata: {namespace: a, annotations: {lite.internal/author: ann}}, spec: {chart: x}, status: {revision: 1}}")
	for text, want := range map[string]string{
		"{metadata: {namespace: a, finalizers: [f]}, spec: {chart: x}}":                                    "ann",
		"{metadata: {namespace: a, annotations: {lite.internal/author: administrator}}, spec: {chart: x}}": "ann",
		"{metadata: {namespace: a, annotations: {lite.internal/directory: /etc}}, spec: {chart: x}}":       "ann",
		"{metadata: {namespace: a, annotations: {lite.internal/author: accept}}, spec: {chart: x}}":        chart.Administrator,
		"{metadata: {namespace: a, annotations: {lite.internal/author: administrator}}, spec: {chart: z}}": "ann",
		"{metadata: {namespace: a}, spec: {chart: x, targetNamespace: a}}":                                 "ann",
		"{metadata: {namespace: a}, spec: {chart: x, targetNamespace: b}}":                                 "",
	} {
		object, admin := read(text), &user.DefaultInfo{Groups: []string{user.SystemPrivilegedGroup}}
		err := Admission{}.Admit(t.Context(), admission.NewAttributesRecord(object, old, chart.Resource.GroupVersion().WithKind(chart.Kind),
			"a", "x", chart.Resource, "", admission.Update, nil, false, admin), nil)
		if got := object.GetAnnotations()[chart.AnnotationAuthor]; got != want || (err != nil) != (want == "") {
			t.Errorf("%s is by %q, with %v", text, got, err)
		}
	}
}

func TestAChartGetsTheLesserRights(t *testing.T) {
	by := func(author string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Annotations: map[string]string{chart.AnnotationAuthor: author}}
	}
	const admin = chart.Administrator
	for _, test := range [][3]string{{admin, admin, admin}, {admin, "ann", "ann"}, {"ann", admin, "ann"}, {"ann", "bob", ""}, {admin, "", ""}} {
		got, err := rightsFor(&chart.HelmChart{ObjectMeta: by(test[0])}, &chart.Config{ObjectMeta: by(test[1])})
		if got != test[2] || (err != nil) != (got == "") {
			t.Errorf("%q: got %q, %v", test, got, err)
		}
	}
}

func TestBackoff(t *testing.T) {
	rolledBack, abort := job.Result{Touched: true, Revision: 3}, chart.Spec{Overrides: chart.Overrides{FailurePolicy: "abort"}}
	for _, test := range []struct {
		spec     chart.Spec
		result   job.Result
		failures int
		want     time.Duration
	}{
		{failures: 1, want: 2 * time.Second},
		{failures: 1000, want: 5 * time.Minute},
		{result: rolledBack, failures: 1, want: time.Minute},
		{result: rolledBack, failures: 1000, want: 6 * time.Hour},
		{spec: abort, result: rolledBack, failures: 1},
		{spec: abort, failures: 1, want: 2 * time.Second},
		{spec: chart.Spec{BackOffLimit: new(1)}, failures: 2},
	} {
		if pause, again := backoff(job.Job{Spec: test.spec}, test.result, test.failures); again != (test.want > 0) || again && pause != test.want {
			t.Errorf("%+v: got %v, %v", test, pause, again)
		}
	}
}

func TestARevisionThatAnotherUserWritesIsMarked(t *testing.T) {
	client := fake.NewClientset()
	client.PrependReactor("create", "subjectaccessreviews", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, &authorizationv1.SubjectAccessReview{}, nil
	})
	secret := func(name, owner, content string) *core.Secret {
		return &core.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"owner": owner}}, Data: map[string][]byte{"release": []byte(content)},
		}
	}
	for name, test := range map[string]struct {
		old, object runtime.Object
		group       string
		marked      bool
	}{
		"new":            {object: secret("a", "helm", "1"), marked: true},
		"found by name":  {object: secret("sh.helm.release.v1.a.v1", "", "1"), marked: true},
		"a ConfigMap":    {object: &core.ConfigMap{ObjectMeta: secret("a", "helm", "").ObjectMeta}, marked: true},
		"changed":        {old: secret("a", "helm", "1"), object: secret("a", "helm", "2"), marked: true},
		"labelled later": {old: secret("a", "", "1"), object: secret("a", "helm", "1"), marked: true},
		"unchanged":      {old: secret("a", "helm", "1"), object: secret("a", "helm", "1")},
		"not Helm's":     {object: secret("a", "", "1")},
		"by an admin":    {object: secret("a", "helm", "1"), group: user.SystemPrivilegedGroup},
	} {
		request := admission.NewAttributesRecord(test.object, test.old, schema.GroupVersionKind{}, "a", "a", schema.GroupVersionResource{}, "",
			admission.Update, nil, false, &user.DefaultInfo{Name: "ann", Groups: []string{test.group}})
		err := Admission{Admin: func() kubernetes.Interface { return client }}.Admit(t.Context(), request, nil)
		if marked := test.object.(metav1.Object).GetLabels()[chart.LabelUntrusted] != ""; err != nil || marked != test.marked {
			t.Errorf("%s: marked is %v, with %v", name, marked, err)
		}
	}
}

func TestAChangeThatWaitsForAWorkerIsPending(t *testing.T) {
	name := cache.ObjectName{Namespace: "a", Name: "b"}
	c := &Controller{
		states: map[cache.ObjectName]state{name: {Chart: status.Chart{State: status.ChartDeployed}}}, changed: map[cache.ObjectName]bool{},
		queue: workqueue.NewTypedDelayingQueue[cache.ObjectName](),
	}
	defer c.queue.ShutDown()
	c.countJobs(workers)
	before := c.Charts()[0].State
	c.note(name)
	if after := c.Charts()[0].State; before != status.ChartDeployed || after != status.ChartPending {
		t.Errorf("it is %s before the change, and %s after it", before, after)
	}
}
