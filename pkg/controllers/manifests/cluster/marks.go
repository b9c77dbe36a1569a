package cluster

import (
	"bytes"
	"crypto/sha256"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/lite/lite/pkg/controllers/manifests/merge"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/wellknown"
)

const managedSelector = wellknown.LabelManaged + "=true"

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

// Observe decides whether an object is lite's. Labels and annotations get
// copied, so the mark must name this very object, and lite must have set it.
func Observe(kind parse.Kind, object metav1.Object) Seen {
	annotations := object.GetAnnotations()
	seen := Seen{
		Key:     parse.Key{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()},
		Version: object.GetResourceVersion(),
		Live: plan.Live{
			UID:        string(object.GetUID()),
			Origin:     plan.Origin{Dir: annotations[parse.AnnotationDirectory], File: annotations[parse.AnnotationFile]},
			Hash:       annotations[parse.AnnotationHash],
			Prune:      annotations[parse.AnnotationPrune],
			Deleting:   object.GetDeletionTimestamp() != nil,
			Finalizers: strings.Join(object.GetFinalizers(), ", "),
		},
	}
	if value, paused := object.GetLabels()[parse.LabelPaused]; paused && value != "false" {
		seen.Pause.On = true
		seen.Pause.For, _ = time.ParseDuration(value) // Any other value means until it is removed.
	}
	var (
		latest  *metav1.Time
		kubectl bool
	)
	entries := object.GetManagedFields()
	for _, entry := range entries {
		if entry.Subresource != "status" && !isOwnEntry(entry) && !entry.Time.Before(latest) {
			seen.Writer, latest = entry.Manager, entry.Time
		}
		if seen.Pause.On && entry.Time != nil && ownsPause(entry) {
			seen.Pause.Since = entry.Time.Unix()
		}
		kubectl = kubectl || merge.IsKubectlApply(entry)
		seen.Scaled = seen.Scaled || entry.Subresource == "scale"
	}
	own := merge.Owned(entries)
	marked := func(name string) bool {
		return annotations[name] == seen.Key.String() && own.Has(fieldpath.MakePathOrDie("metadata", "annotations", name))
	}
	seen.Created = marked(parse.AnnotationCreated)
	// An edit of a paused object may take its marks away.
	seen.Owned = seen.Created || marked(parse.AnnotationAdopted) ||
		seen.Pause.On && own.Has(fieldpath.MakePathOrDie("metadata", "labels", wellknown.LabelManaged))
	fields, _ := own.ToJSON() // It came from JSON.
	if kubectl {
		// A `kubectl apply` that only adds fields is drift too.
		fields = append(fields, '+')
	}
	sum := sha256.Sum256(fields)
	seen.Fields = string(sum[:12])
	return seen
}

func isOwnEntry(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == FieldManager }

func ownsPause(entry metav1.ManagedFieldsEntry) bool {
	return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+parse.LabelPaused+`"`))
}
