package manifests

import (
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/lite/lite/pkg/controllers/manifests/cluster"
	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/wellknown"
)

// changeOf describes a preview, and reports whether it changes anything.
func changeOf(key parse.Key, p cluster.Preview, owned bool) (Change, bool) {
	if key.Kind == parse.Secret {
		maskSecrets(p.Before, p.After, "data")
		maskSecrets(p.Before, p.After, "stringData")
	}
	// Writing to a string cannot fail.
	diff, _ := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{
		A: yamlLines(p.Before), FromFile: "cluster/" + key.String(),
		B: yamlLines(p.After), ToFile: "files/" + key.String(),
		Context: 3,
	})
	change := Change{objectOf(key), "update", diff}
	switch {
	case p.Before == nil:
		change.Action = "create"
	case p.Replaced:
		change.Action = "replace"
	case !owned:
		change.Action = "adopt"
	}
	return change, diff != "" || !owned
}

// maskSecrets leaves of two versions of a Secret only which keys differ.
func maskSecrets(before, after map[string]any, field string) {
	old, _ := before[field].(map[string]any)
	updated, _ := after[field].(map[string]any)
	for name, value := range updated {
		if previous, existed := old[name]; existed && previous != value {
			updated[name] = parse.Redacted + " (changed)"
		} else {
			updated[name] = parse.Redacted
		}
	}
	for name := range old {
		old[name] = parse.Redacted
	}
}

// yamlLines renders an object without what the server and lite keep in it.
func yamlLines(object map[string]any) []string {
	if object == nil {
		return nil
	}
	delete(object, "status")
	for _, name := range []string{"managedFields", "uid", "resourceVersion", "generation", "creationTimestamp"} {
		unstructured.RemoveNestedField(object, "metadata", name)
	}
	for _, name := range parse.Marks {
		unstructured.RemoveNestedField(object, "metadata", "annotations", name)
	}
	unstructured.RemoveNestedField(object, "metadata", "annotations", parse.AnnotationLastApplied)
	unstructured.RemoveNestedField(object, "metadata", "annotations", chart.AnnotationAuthor)
	unstructured.RemoveNestedField(object, "metadata", "labels", wellknown.LabelManaged)
	for _, name := range []string{"annotations", "labels"} {
		if entries, _, _ := unstructured.NestedMap(object, "metadata", name); len(entries) == 0 {
			unstructured.RemoveNestedField(object, "metadata", name)
		}
	}
	text, _ := yaml.Marshal(object) // What came from JSON goes to YAML.
	return difflib.SplitLines(strings.TrimSuffix(string(text), "\n"))
}
