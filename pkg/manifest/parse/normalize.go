package parse

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lite/lite/pkg/wellknown"
)

// Annotations that lite puts on the objects it applies. A file cannot set them.
const (
	AnnotationDirectory = "lite.internal/directory"
	AnnotationFile      = "lite.internal/file"
	// AnnotationHash holds Object.Hash. Secrets do without, as a weak password
	// could be guessed from it.
	AnnotationHash = "lite.internal/hash"
	// An object has one of these two, and its value is the object's own Key, so
	// that a copy or a child which inherits it does not count as lite's.
	AnnotationCreated = "lite.internal/created"
	AnnotationAdopted = "lite.internal/adopted"
)

// Marks lists them.
var Marks = []string{AnnotationDirectory, AnnotationFile, AnnotationHash, AnnotationCreated, AnnotationAdopted}

// AnnotationLastApplied is kubectl's copy of a whole object, secrets included.
const AnnotationLastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// serverMetadata is in the output of `kubectl get -o yaml`, and describes the
// object that was exported, not the one to be made.
var serverMetadata = []string{
	"uid", "resourceVersion", "generation", "creationTimestamp", "selfLink", "managedFields",
	"deletionTimestamp", "deletionGracePeriodSeconds",
}

// normalize puts an object in the form that is applied.
func normalize(kind Kind, fields map[string]any, node *yaml.Node) *Error {
	metadata, _ := fields["metadata"].(map[string]any)
	for _, name := range serverMetadata {
		delete(metadata, name)
	}
	labels, err := textMap(fields, node, "metadata", "labels")
	if err != nil {
		return err
	}
	annotations, err := textMap(fields, node, "metadata", "annotations")
	if err != nil {
		return err
	}
	delete(labels, wellknown.LabelManaged)
	for _, name := range Marks {
		delete(annotations, name)
	}
	delete(annotations, AnnotationLastApplied)
	delete(annotations, "deployment.kubernetes.io/revision")
	if err := checkControlAnnotations(labels, annotations, node); err != nil {
		return err
	}

	switch kind {
	case Secret:
		// The API server logs a value that has the wrong type, so it gets none.
		if _, ok := fields["immutable"].(bool); !ok && fields["immutable"] != nil {
			return errorAt(lineOf(node, "immutable"), "immutable must be true or false")
		}
		if _, ok := fields["type"].(string); !ok && fields["type"] != nil {
			return errorAt(lineOf(node, "type"), "type must be text")
		}
		return foldStringData(fields, node)
	case Kind{"rbac.authorization.k8s.io", "ClusterRole"}:
		// A controller writes an aggregated role's rules. Claiming the customary
		// empty list would start a fight with it.
		if fields["aggregationRule"] != nil {
			delete(fields, "rules")
		}
	}
	return nil
}

// foldStringData moves a Secret's stringData into data. The API server does the
// same, but only after it has recorded who owns which field, so it would not
// show an edit of those values as one.
func foldStringData(fields map[string]any, node *yaml.Node) *Error {
	data, err := textMap(fields, node, "data")
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(data)) {
		if _, err := base64.StdEncoding.DecodeString(text(data, name)); err != nil {
			return errorAt(lineOf(node, "data", name), "data.%s is not base64: encode it, or move it to stringData", name)
		}
	}
	plain, err := textMap(fields, node, "stringData")
	if err != nil {
		return err
	}
	delete(fields, "stringData")
	if data == nil && len(plain) > 0 {
		data = map[string]any{}
		fields["data"] = data
	}
	for name := range plain {
		data[name] = base64.StdEncoding.EncodeToString([]byte(text(plain, name)))
	}
	return nil
}

// textMap returns the mapping at path, whose values must all be text.
func textMap(fields map[string]any, node *yaml.Node, path ...string) (map[string]any, *Error) {
	value := lookup(fields, path...)
	entries, ok := value.(map[string]any)
	if !ok && value != nil {
		return nil, errorAt(lineOf(node, path...), "%s must be a mapping of names to text", strings.Join(path, "."))
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		switch entries[name].(type) {
		case string:
		case nil:
			entries[name] = ""
		default:
			path = append(path, name)
			return nil, errorAt(lineOf(node, path...), "%s must be text: put it in quotes", strings.Join(path, "."))
		}
	}
	return entries, nil
}
