package parse

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lite/lite/pkg/manifest/chart"
)

// Kind names a type of object, whatever its version.
type Kind struct{ Group, Kind string }

// Kinds that the manifests directory treats specially.
var (
	Namespace      = Kind{"", "Namespace"}
	Secret         = Kind{"", "Secret"}
	ConfigMap      = Kind{"", "ConfigMap"}
	ServiceAccount = Kind{"", "ServiceAccount"}
	Service        = Kind{"", "Service"}
	Pod            = Kind{"", "Pod"}
	Volume         = Kind{"", "PersistentVolume"}
	Claim          = Kind{"", "PersistentVolumeClaim"}
	Job            = Kind{"batch", "Job"}
	CRD            = Kind{"apiextensions.k8s.io", "CustomResourceDefinition"}
	HelmChart      = Kind{chart.Group, chart.Kind}
)

func (k Kind) String() string {
	if k.Group == "" {
		return k.Kind
	}
	return k.Kind + "." + k.Group
}

// Protected reports whether deleting an object of this kind takes other data with it.
func (k Kind) Protected() bool { return k == Namespace || k == CRD || k == Volume || k == Claim }

// Key names an object.
type Key struct {
	Kind      Kind
	Namespace string
	Name      string
}

// String returns the form "Deployment.apps/shop/web". It is stored in the
// cluster, so it must not change.
func (k Key) String() string {
	if k.Namespace == "" {
		return k.Kind.String() + "/" + k.Name
	}
	return k.Kind.String() + "/" + k.Namespace + "/" + k.Name
}

// Compare orders keys by kind, namespace and name.
func (k Key) Compare(other Key) int {
	return cmp.Or(
		cmp.Compare(k.Kind.Group, other.Kind.Group), cmp.Compare(k.Kind.Kind, other.Kind.Kind),
		cmp.Compare(k.Namespace, other.Namespace), cmp.Compare(k.Name, other.Name))
}

// Object is one object of a file.
type Object struct {
	// Key has the namespace as the file gives it.
	Key     Key
	Version string
	Line    int
	// Hash identifies the content, whatever its layout, comments or encoding.
	Hash string
	// Once means that each version is applied once, and never repaired. Replace mirrors the annotation of that name.
	Once, Replace bool
	// Exported means that it is the output of `kubectl get`.
	Exported  bool
	generated bool
	// Defines is set for a CRD.
	Defines *Definition
	// Chart is set for a HelmChart that may name a local file.
	Chart *chart.Source
	JSON  []byte
	// Size is that of the JSON, which may have been freed.
	Size int
}

// Definition is the kind that a CRD adds to the API.
type Definition struct {
	Kind       Kind
	Namespaced bool
}

func appendObjects(objects []Object, value any, node *yaml.Node) ([]Object, *Error) {
	fields, ok := value.(map[string]any)
	if !ok {
		return objects, errorAt(node.Line, "the document is not an object: it needs apiVersion, kind and metadata")
	}
	kind := text(fields, "kind")
	items, hasItems := fields["items"]
	if !hasItems || !strings.HasSuffix(kind, "List") || text(fields, "metadata", "name") != "" {
		object, err := newObject(fields, node)
		if err != nil || object.generated {
			return objects, err
		}
		return append(objects, object), nil
	}

	list, ok := items.([]any)
	if !ok && items != nil {
		return objects, errorAt(lineOf(node, "items"), "items must be a list")
	}
	_, nodes := field(node, "items")
	for i, item := range list {
		// The API leaves the type out of the items of a typed list.
		if item, ok := item.(map[string]any); ok && item["kind"] == nil && item["apiVersion"] == nil {
			item["kind"], item["apiVersion"] = strings.TrimSuffix(kind, "List"), fields["apiVersion"]
		}
		at := node
		if nodes.Kind == yaml.SequenceNode {
			at = nodes.Content[i]
		}
		var err *Error
		objects, err = appendObjects(objects, item, at)
		if err != nil {
			return objects, err
		}
	}
	return objects, nil
}

func newObject(fields map[string]any, node *yaml.Node) (Object, *Error) {
	if err := checkIdentity(fields, node); err != nil {
		return Object{}, err
	}
	group, version, grouped := strings.Cut(text(fields, "apiVersion"), "/")
	if !grouped {
		group, version = "", group
	}
	if version == "" || strings.Contains(version, "/") {
		return Object{}, errorAt(lineOf(node, "apiVersion"), "apiVersion must be like v1 or apps/v1")
	}
	object := Object{
		Key: Key{
			Kind:      Kind{group, text(fields, "kind")},
			Namespace: text(fields, "metadata", "namespace"),
			Name:      text(fields, "metadata", "name"),
		},
		Version: version,
		Line:    node.Line,
		Replace: text(fields, "metadata", "annotations", AnnotationReplace) == "true",
	}
	object.Once = AppliesOnce(object.Key.Kind, text(fields, "metadata", "annotations", AnnotationApply))
	object.Exported = isExported(fields)
	object.generated = object.Exported && isGenerated(object.Key, fields)
	if err := normalize(object.Key.Kind, fields, node); err != nil {
		err.Message = object.Key.String() + ": " + err.Message
		return Object{}, err
	}
	if text(fields, "spec", "template", "metadata", "annotations", AnnotationRollOn) != "" {
		return Object{}, errorAt(lineOf(node, "spec", "template", "metadata", "annotations", AnnotationRollOn),
			"%s has no effect in the pod template: move it to the workload's own annotations", AnnotationRollOn)
	}
	if object.Key.Kind == CRD {
		object.Defines = &Definition{
			Kind:       Kind{text(fields, "spec", "group"), text(fields, "spec", "names", "kind")},
			Namespaced: text(fields, "spec", "scope") != "Cluster",
		}
	}
	if object.Key.Kind == HelmChart && text(fields, "spec", "chartContent") == "" {
		object.Chart = &chart.Source{Chart: text(fields, "spec", "chart"), Repo: text(fields, "spec", "repo")}
	}
	var err error
	object.JSON, err = json.Marshal(fields)
	if err != nil {
		return Object{}, errorAt(node.Line, "%s has a value that JSON cannot hold", object.Key)
	}
	object.Size = len(object.JSON)
	if object.Size > maxObjectSize {
		return Object{}, limitAt(node.Line, "%s is larger than the %d MiB that the API takes: keep large data in a volume or an image",
			object.Key, maxObjectSize>>20)
	}
	// The hash is stored, and a new one applies an object again. So it is of the text, not of what lite makes of it.
	sum := sha256.Sum256(object.JSON)
	object.Hash = hex.EncodeToString(sum[:16])
	if dropStale(object.Key.Kind, fields, object.Exported) {
		object.JSON, _ = json.Marshal(fields) // More has been encoded.
	}
	return object, nil
}

func checkIdentity(fields map[string]any, node *yaml.Node) *Error {
	for _, path := range [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "namespace"}} {
		name := strings.Join(path, ".")
		value := lookup(fields, path...)
		s, isText := value.(string)
		switch {
		case value != nil && !isText:
			return errorAt(lineOf(node, path...), "%s must be text: put it in quotes", name)
		case path[0] == "metadata" && (s == "." || s == ".." || strings.ContainsAny(s, "/%")):
			return errorAt(lineOf(node, path...), `%s may not be "." or "..", nor contain "/" or "%%"`, name)
		case s != "" || name == "metadata.namespace":
		case name == "metadata.name" && text(fields, "metadata", "generateName") != "":
			return errorAt(lineOf(node, "metadata", "generateName"), "generateName cannot be applied: set metadata.name")
		default:
			return errorAt(lineOf(node, path...), "%s is missing: every object needs apiVersion, kind and metadata.name", name)
		}
	}
	return nil
}

func lookup(value any, path ...string) any {
	for _, name := range path {
		fields, _ := value.(map[string]any)
		value = fields[name]
	}
	return value
}

func text(value any, path ...string) string {
	s, _ := lookup(value, path...).(string)
	return s
}
