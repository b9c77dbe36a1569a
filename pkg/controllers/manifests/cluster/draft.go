package cluster

import (
	"maps"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/wellknown"
)

// draft is a target's content on its way to the API server.
type draft struct {
	target   *plan.Target
	object   map[string]any
	metadata map[string]any
	// anyAddress is set for an exported Service that cannot have the address that it had.
	anyAddress bool
}

// newDraft returns a draft that can explain its own error, which is a *Failure.
func newDraft(t *plan.Target, anyAddress bool) (*draft, error) {
	d := &draft{target: t, anyAddress: anyAddress}
	body, err := t.Body()
	if err == nil {
		err = utiljson.Unmarshal(body, &d.object)
	}
	if err != nil {
		return d, &Failure{Message: err.Error(), Expected: true}
	}
	d.metadata = child(d.object, "metadata")
	delete(d.metadata, "namespace")
	if t.Key.Namespace != "" {
		d.metadata["namespace"] = t.Key.Namespace
	}
	child(d.metadata, "labels")[wellknown.LabelManaged] = "true"
	annotations := child(d.metadata, "annotations")
	annotations[parse.AnnotationDirectory] = t.Origin.Dir
	annotations[parse.AnnotationFile] = t.Origin.File
	if t.Key.Kind != parse.Secret {
		annotations[parse.AnnotationHash] = t.Object.Hash
	}
	if anyAddress {
		delete(child(d.object, "spec"), "clusterIP")
		delete(child(d.object, "spec"), "clusterIPs")
	}
	return d, nil
}

// mark says whether lite made the object, or found it there.
func (d *draft) mark(created bool) {
	name := parse.AnnotationAdopted
	if created {
		name = parse.AnnotationCreated
	}
	child(d.metadata, "annotations")[name] = d.target.Key.String()
}

// keepingMarks lets change do anything to the draft but to lite's own labels and annotations.
func (d *draft) keepingMarks(change func()) {
	before := map[string]map[string]any{
		"labels": maps.Clone(child(d.metadata, "labels")), "annotations": maps.Clone(child(d.metadata, "annotations")),
	}
	change()
	for field, entries := range before {
		now := child(d.metadata, field)
		maps.DeleteFunc(now, func(name string, _ any) bool { return strings.HasPrefix(name, "lite.internal/") })
		for name, value := range entries {
			if strings.HasPrefix(name, "lite.internal/") {
				now[name] = value
			}
		}
	}
}

func child(parent map[string]any, name string) map[string]any {
	fields, _ := parent[name].(map[string]any)
	if fields == nil {
		fields = map[string]any{}
		parent[name] = fields
	}
	return fields
}
