package merge

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/lite/lite/pkg/manifest/parse"
)

// ownersFor says whose each field of the live object is, given what the file declares.
func ownersFor(declared map[string]any, live *unstructured.Unstructured) owners {
	entries := live.GetManagedFields()
	o := ownersOf(entries, nil)
	if isPlaceholder(declared, o) {
		// Its data is for someone to supply, as with `kubectl create secret --dry-run | kubectl apply`.
		o.others.add(o.kubectl.set())
		o.kubectl = subtree{}
	} else if text, saved := live.GetAnnotations()[parse.AnnotationLastApplied]; saved {
		var applied map[string]any
		_ = json.Unmarshal([]byte(text), &applied) // Then it names nothing.
		named := merger{owned: fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "annotations", parse.AnnotationLastApplied))}
		named.mapping(nil, applied, live.Object, o)
		o = ownersOf(entries, named.owned)
	}
	o.ignored.below = fieldpath.NewSet()
	for _, pattern := range ignoredBy(declared) {
		match(pattern, nil, live.Object, o, o.ignored.below)
	}
	return o
}

// isPlaceholder reports whether a Secret or a ConfigMap has never had data in its file.
func isPlaceholder(declared map[string]any, o owners) bool {
	if declared["apiVersion"] != "v1" || declared["kind"] != parse.Secret.Kind && declared["kind"] != parse.ConfigMap.Kind {
		return false
	}
	return !slices.ContainsFunc([]string{"data", "binaryData"}, func(name string) bool {
		entries, _ := declared[name].(map[string]any)
		return len(entries) > 0 || o.field(name).lite.below != nil
	})
}

func ignoredBy(declared map[string]any) []parse.FieldPath {
	list, _, _ := unstructured.NestedString(declared, "metadata", "annotations", parse.AnnotationIgnore)
	paths, _ := parse.ParseFieldPaths(list) // Parsing the file checked it.
	return paths
}

// match adds to found the fields of a value that a pattern names.
func match(pattern parse.FieldPath, path fieldpath.Path, have any, o owners, found *fieldpath.Set) {
	if len(pattern) == 0 {
		found.Insert(path)
		return
	}
	descend := func(step fieldpath.PathElement, child any) {
		match(pattern[1:], append(slices.Clip(path), step), child, o.at(step), found)
	}
	switch have := have.(type) {
	case map[string]any:
		for name, child := range have {
			if pattern[0].Name == "*" || pattern[0].Name == name {
				descend(fieldpath.PathElement{FieldName: &name}, child)
			}
		}
	case []any:
		for i, step := range pair(nil, have, o).steps {
			if selects(pattern[0], i, have[i]) {
				descend(step, have[i])
			}
		}
	}
}

func selects(step parse.Step, i int, item any) bool {
	if fields, _ := item.(map[string]any); step.Value != "" {
		return fmt.Sprint(fields[step.Name]) == step.Value
	}
	return step.Name == "*" || step.Name == strconv.Itoa(i)
}
