package cluster

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/lite/lite/pkg/controllers/manifests/parse"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
)

const managedSelector = parse.LabelManaged + "=true"

// Seen is an object's state at one resource version.
type Seen struct {
	Key     parse.Key
	Version string
	// Owned is false for an object that is gone or is not lite's.
	Owned bool
	plan.Live
	// Writer is the other field manager that wrote to the object last.
	Writer string
}

// observe decides whether an object is lite's. Labels and annotations get
// copied, so the mark must name this very object, and lite must have set it.
func observe(kind parse.Kind, object metav1.Object) Seen {
	annotations := object.GetAnnotations()
	seen := Seen{
		Key:     parse.Key{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()},
		Version: object.GetResourceVersion(),
		Live: plan.Live{
			UID:      string(object.GetUID()),
			Origin:   plan.Origin{Dir: annotations[parse.AnnotationDirectory], File: annotations[parse.AnnotationFile]},
			Hash:     annotations[parse.AnnotationHash],
			Prune:    annotations[parse.AnnotationPrune],
			Deleting: object.GetDeletionTimestamp() != nil,
		},
	}
	var (
		fields []byte
		latest *metav1.Time
	)
	for _, entry := range object.GetManagedFields() {
		switch {
		case isOwnEntry(entry) && entry.FieldsV1 != nil:
			fields = entry.FieldsV1.GetRawBytes()
		case entry.Subresource != "status" && entry.Manager != FieldManager && !entry.Time.Before(latest):
			seen.Writer, latest = entry.Manager, entry.Time
		}
	}
	marked := func(name string) bool {
		return annotations[name] == seen.Key.String() && bytes.Contains(fields, []byte(`"f:`+name+`"`))
	}
	seen.Created = marked(parse.AnnotationCreated)
	seen.Owned = seen.Created || marked(parse.AnnotationAdopted)
	sum := sha256.Sum256(fields)
	seen.Fields = string(sum[:12])
	return seen
}

func isOwnEntry(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply
}

// draft is a target's content on its way to the API server.
type draft struct {
	target   *plan.Target
	object   map[string]any
	metadata map[string]any
}

func newDraft(t *plan.Target) (*draft, error) {
	body, err := t.Body()
	if err != nil {
		return nil, err
	}
	d := &draft{target: t}
	if err := utiljson.Unmarshal(body, &d.object); err != nil {
		return nil, fmt.Errorf("decoding %s: %w", t.Key, err)
	}
	d.metadata = child(d.object, "metadata")
	delete(d.metadata, "namespace")
	if t.Key.Namespace != "" {
		d.metadata["namespace"] = t.Key.Namespace
	}
	child(d.metadata, "labels")[parse.LabelManaged] = "true"
	annotations := child(d.metadata, "annotations")
	annotations[parse.AnnotationDirectory] = t.Origin.Dir
	annotations[parse.AnnotationFile] = t.Origin.File
	if t.Key.Kind != parse.Secret {
		annotations[parse.AnnotationHash] = t.Object.Hash
	}
	return d, nil
}

// encode returns a patch for the object with this UID, or one that can only
// create the object if uid is empty.
func (d *draft) encode(uid string, created bool) ([]byte, error) {
	annotations := child(d.metadata, "annotations")
	delete(annotations, parse.AnnotationCreated)
	delete(annotations, parse.AnnotationAdopted)
	if created {
		annotations[parse.AnnotationCreated] = d.target.Key.String()
	} else {
		annotations[parse.AnnotationAdopted] = d.target.Key.String()
	}
	delete(d.metadata, "uid")
	delete(d.metadata, "resourceVersion")
	if uid != "" {
		d.metadata["uid"] = uid
	} else {
		// Apply ignores the version when it creates, and no object has this one.
		// So the claim to have created the object is true or the request fails.
		d.metadata["resourceVersion"] = "1"
	}
	return json.Marshal(d.object)
}

func child(parent map[string]any, name string) map[string]any {
	fields, _ := parent[name].(map[string]any)
	if fields == nil {
		fields = map[string]any{}
		parent[name] = fields
	}
	return fields
}
