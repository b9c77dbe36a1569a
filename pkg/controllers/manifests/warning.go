package manifests

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/kubernetes/pkg/apis/autoscaling"

	"github.com/lite/lite/pkg/controllers/manifests/cluster"
	"github.com/lite/lite/pkg/controllers/manifests/merge"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/wellknown"
)

// DriftWarning is an admission plugin that tells people when lite is going to undo their write. It refuses nothing.
type DriftWarning struct {
	// REST gives access to the cluster as its administrator.
	REST func() *rest.Config
	// Report returns nil if another process applies the manifests.
	Report func() *Report
	// Bundles is where those of sources are unpacked.
	Bundles string
}

// Handles is part of admission.Interface.
func (DriftWarning) Handles(operation admission.Operation) bool {
	return operation == admission.Update || operation == admission.Delete
}

// Admit looks at updates. Only at this stage does a Scale say who owns the replicas.
func (w DriftWarning) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	before, _ := a.GetOldObject().(metav1.Object)
	after, _ := a.GetObject().(metav1.Object)
	if before == nil || after == nil || !byPerson(a) {
		return nil
	}
	changed := merge.Undone(before, after)
	switch {
	case a.GetSubresource() == "scale" && changed:
		// Without it, the person only goes unwarned.
		if parent, err := w.get(ctx, a); err == nil && !w.keepsScale(ctx, parent, after) {
			w.warn(ctx, parent.GroupVersionKind().GroupKind(), parent, "undoes this change")
		}
	case a.GetSubresource() != "" || before.GetLabels()[wellknown.LabelManaged] == "":
	case after.GetAnnotations()[parse.LabelPaused] != before.GetAnnotations()[parse.LabelPaused]:
		warning.AddWarning(ctx, "", parse.LabelPaused+" has no effect as an annotation: use `kubectl label`")
	case isPaused(after):
		if value := after.GetLabels()[parse.LabelPaused]; value != before.GetLabels()[parse.LabelPaused] &&
			value != "true" && !isDuration(value) {
			warning.AddWarning(ctx, "",
				fmt.Sprintf("%q is no duration such as 30m or 48h, so the object is paused until the label is removed", value))
		}
	case changed:
		w.warn(ctx, a.GetKind().GroupKind(), before, "undoes this change")
	}
	return nil
}

// Validate looks at deletions. Only at this stage do they have their object.
func (w DriftWarning) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	object, _ := a.GetOldObject().(metav1.Object)
	if a.GetOperation() == admission.Delete && object != nil && object.GetLabels()[wellknown.LabelManaged] != "" && byPerson(a) {
		w.warn(ctx, a.GetKind().GroupKind(), object, "")
	}
	return nil
}

// byPerson leaves out Kubernetes' controllers, operators and lite, which would only log the warning.
func byPerson(a admission.Attributes) bool {
	if a.GetUserInfo() == nil {
		return false
	}
	name := a.GetUserInfo().GetName()
	return !slices.ContainsFunc([]string{
		"lite:manifests", "system:serviceaccount:kube-system:", "system:kube-", "system:node:", "system:apiserver",
	},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func isPaused(object metav1.Object) bool {
	value, paused := object.GetLabels()[parse.LabelPaused]
	return paused && value != "false"
}

func isDuration(text string) bool {
	d, err := time.ParseDuration(text)
	return err == nil && d > 0
}

func (w DriftWarning) get(ctx context.Context, a admission.Attributes) (*unstructured.Unstructured, error) {
	client, err := dynamic.NewForConfig(w.REST())
	if err != nil {
		return nil, err
	}
	return client.Resource(a.GetResource()).Namespace(a.GetNamespace()).Get(ctx, a.GetName(), metav1.GetOptions{})
}

// keepsScale reports whether new replicas stay, as the file leaves them to an autoscaler or to anyone.
func (w DriftWarning) keepsScale(ctx context.Context, parent *unstructured.Unstructured, scale metav1.Object) bool {
	if strings.Contains(parent.GetAnnotations()[parse.AnnotationIgnore], "spec.replicas") {
		return true
	}
	client, err := cluster.New(w.REST(), slog.Default())
	if wanted, _ := scale.(*autoscaling.Scale); err != nil || wanted != nil && wanted.Spec.Replicas == 0 {
		return false
	}
	autoscaled, _ := client.Autoscaled(ctx, parse.Key{
		Kind: parse.Kind{Kind: parent.GetKind()}, Namespace: parent.GetNamespace(), Name: parent.GetName(),
	})
	return autoscaled
}

// warn takes an empty effect for a deletion.
func (w DriftWarning) warn(ctx context.Context, kind schema.GroupKind, object metav1.Object, effect string) {
	seen := cluster.Observe(parse.Kind(kind), object)
	once := parse.AppliesOnce(seen.Key.Kind, object.GetAnnotations()[parse.AnnotationApply])
	if !seen.Owned || once || seen.Deleting || seen.Pause.On && effect != "" || !w.enforces(seen.Key, seen.Origin) {
		return
	}
	place := seen.Origin.String()
	if filepath.Dir(seen.Origin.Dir) == w.Bundles {
		// An edit of the device's copy would last only until the next bundle.
		place = seen.Origin.File + " of the directory that was pushed as a bundle"
	}
	text := fmt.Sprintf("%s is declared in %s, so lite creates it again: remove it from that file instead", seen.Key, place)
	if effect != "" {
		text = fmt.Sprintf("%s is declared in %s, so lite %s: edit that file, or first pause the object with `%s=1h`",
			seen.Key, place, effect, objectOf(seen.Key).pauseCommand())
	}
	warning.AddWarning(ctx, "", text)
}

func (w DriftWarning) enforces(key parse.Key, origin plan.Origin) bool {
	report := w.Report()
	if report == nil {
		return true
	}
	return !slices.ContainsFunc(report.Held, func(h Held) bool { return h.Object == objectOf(key) }) &&
		slices.ContainsFunc(report.Files, func(f File) bool { return f.Directory == origin.Dir && f.Path == origin.File })
}
