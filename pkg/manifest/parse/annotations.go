package parse

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Annotations with which a file steers what happens to an object.
const (
	AnnotationApply   = "lite.internal/apply"
	AnnotationReplace = "lite.internal/replace"
	AnnotationPrune   = "lite.internal/prune"
	// AnnotationIgnore lists the fields that are set when the object is created, and then left alone.
	AnnotationIgnore = "lite.internal/ignore-fields"
)

// LabelPaused, put on an object in the cluster, keeps lite's hands off it. It is a label because `kubectl rollout undo`
// replaces a Deployment's annotations.
const LabelPaused = "lite.internal/paused"

// AppliesOnce reports whether an object with this value of AnnotationApply is left alone once it is applied.
// A Job is by default: to put one back is to run it again.
func AppliesOnce(kind Kind, annotation string) bool {
	return annotation == "once" || kind == Job && annotation != "always"
}

var steering = []struct {
	name   string
	values []string
}{
	{AnnotationApply, []string{"once", "always"}},
	{AnnotationReplace, []string{"true", "false"}},
	{AnnotationPrune, []string{"true", "false"}},
	{AnnotationIgnore, nil},
}

// checkSteering refuses slips that the API server would accept, and that would
// leave an object without the protection its author meant it to have.
func checkSteering(labels, annotations map[string]any, node *yaml.Node) *Error {
	for _, known := range steering {
		if _, set := labels[known.name]; set {
			return errorAt(lineOf(node, "metadata", "labels", known.name), "%s is an annotation: move it out of labels", known.name)
		}
	}
	if _, err := ParseFieldPaths(text(annotations, AnnotationIgnore)); err != nil {
		return errorAt(lineOf(node, "metadata", "annotations", AnnotationIgnore), "%s %v", AnnotationIgnore, err)
	}
	const maxTypos = 2
	for _, name := range slices.Sorted(maps.Keys(annotations)) {
		for _, known := range steering {
			switch {
			case name == known.name && known.values != nil && !slices.Contains(known.values, text(annotations, name)):
				return errorAt(lineOf(node, "metadata", "annotations", name), `%s must be "%s"`, name, strings.Join(known.values, `" or "`))
			case name != known.name && withinEdits(strings.ToLower(name), known.name, maxTypos):
				return errorAt(lineOf(node, "metadata", "annotations", name), "unknown annotation %s: did you mean %s?", name, known.name)
			}
		}
	}
	return nil
}

// withinEdits reports whether a becomes b by changing, adding or dropping at
// most n characters.
func withinEdits(a, b string, n int) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return len(a)+len(b) <= n
	}
	return n > 0 && (withinEdits(a[1:], b[1:], n-1) || withinEdits(a[1:], b, n-1) || withinEdits(a, b[1:], n-1))
}
