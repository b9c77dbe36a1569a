package helm

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/yaml"

	"github.com/lite/lite/pkg/controllers/helm/job"
	"github.com/lite/lite/pkg/manifest/chart"
)

func TestOnlyAChangeOfWhatIsAskedChangesTheAuthor(t *testing.T) {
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
		"{metadata: {namespace: a, annotations: {lite.internal/directory: /etc}}, spec: {chart: x}}":       chart.Administrator,
		"{metadata: {namespace: a}, spec: {chart: x, targetNamespace: a}}":                                 chart.Administrator,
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
