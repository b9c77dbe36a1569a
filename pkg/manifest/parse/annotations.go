package parse

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/xrash/smetrics"
	"go.yaml.in/yaml/v3"
)

// Annotations with which a file steers what happens to an object.
const (
	AnnotationApply   = "lite.internal/apply"
	AnnotationReplace = "lite.internal/replace"
	AnnotationPrune   = "lite.internal/prune"
	// AnnotationIgnore lists the fields that are set when the object is created, and then left alone.
	AnnotationIgnore = "lite.internal/ignore-fields"
	// AnnotationRollOn lists the changes for which a workload is rolled.
	AnnotationRollOn = "lite.internal/roll-on"
)

// LabelPaused, put on an object in the cluster, keeps lite's hands off it. It is a label because `kubectl rollout undo`
// replaces a Deployment's annotations.
const LabelPaused = "lite.internal/paused"

// AppliesOnce reports whether an object with this value of AnnotationApply is left alone once it is applied.
// A Job is by default: to put one back is to run it again.
func AppliesOnce(kind Kind, annotation string) bool {
	return annotation == "once" || kind == Job && annotation != "always"
}

var controlAnnotations = []struct {
	name   string
	values []string
}{
	{AnnotationApply, []string{"once", "always"}},
	{AnnotationReplace, []string{"true", "false"}},
	{AnnotationPrune, []string{"true", "false"}},
	{AnnotationIgnore, nil},
	{AnnotationRollOn, nil},
}

// RollOn is the value of AnnotationRollOn.
type RollOn struct{ Config, Image bool }

// ParseRollOn takes words with commas between them.
func ParseRollOn(text string) (on RollOn, _ error) {
	for word := range strings.SplitSeq(text, ",") {
		switch strings.TrimSpace(word) {
		case "config":
			on.Config = true
		case "image":
			on.Image = true
		case "":
		default:
			return RollOn{}, errors.New(AnnotationRollOn + ` must be "config", "image" or "config,image"`)
		}
	}
	return on, nil
}

// checkControlAnnotations refuses slips that the API server would accept, and that would
// leave an object without the protection its author meant it to have.
func checkControlAnnotations(labels, annotations map[string]any, node *yaml.Node) *Error {
	for _, known := range controlAnnotations {
		if _, set := labels[known.name]; set {
			return errorAt(lineOf(node, "metadata", "labels", known.name), "%s is an annotation: move it out of labels", known.name)
		}
	}
	if _, err := ParseFieldPaths(text(annotations, AnnotationIgnore)); err != nil {
		return errorAt(lineOf(node, "metadata", "annotations", AnnotationIgnore), "%s %v", AnnotationIgnore, err)
	}
	if _, err := ParseRollOn(text(annotations, AnnotationRollOn)); err != nil {
		return errorAt(lineOf(node, "metadata", "annotations", AnnotationRollOn), "%v", err)
	}

	for _, name := range slices.Sorted(maps.Keys(annotations)) {
		for _, known := range controlAnnotations {
			switch {
			case name == known.name && known.values != nil && !slices.Contains(known.values, text(annotations, name)):
				return errorAt(lineOf(node, "metadata", "annotations", name), `%s must be "%s"`, name, strings.Join(known.values, `" or "`))
			case name != known.name && isTypo(strings.ToLower(name), known.name):
				return errorAt(lineOf(node, "metadata", "annotations", name), "unknown annotation %s: did you mean %s?", name, known.name)
			}
		}
	}
	return nil
}

// isTypo reports whether a becomes b by changing, adding or dropping at most two characters.
func isTypo(a, b string) bool {
	return len(a) <= len(b)+2 && smetrics.WagnerFischer(a, b, 1, 1, 1) <= 2
}
