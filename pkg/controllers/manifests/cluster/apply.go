package cluster

import (
	"context"
	"encoding/json"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/wellknown"
)

// Prior is what lite knows about the object that an apply will meet.
type Prior struct {
	// UID is the object's when it was last seen, and Created whether lite made it.
	UID     string
	Created bool
	// Exists is set if the object is believed to be there still.
	Exists bool
	// Repair is set if it may have drifted from what lite applied.
	Repair bool
}

// Applied is the outcome of Apply.
type Applied struct {
	Seen
	Wrote, Replaced bool
	// Autoscaled means that the replicas were left to an autoscaler.
	Autoscaled bool
}

// Apply makes the cluster hold the target. Its errors are *Failure.
func (c *Client) Apply(ctx context.Context, r Resource, t *plan.Target, prior Prior) (Applied, error) {
	ctx = withSecrecy(ctx, t)
	w := &write{client: c, resource: r, draft: &draft{target: t}}
	err := w.run(ctx, prior)
	replace := w.isImmutable(ctx, err)
	if replace {
		if !w.mayReplace() {
			return Applied{}, w.explainImmutable(err)
		}
		if err = c.Delete(ctx, r, t.Key, string(w.before.GetUID())); err == nil {
			err = w.run(ctx, Prior{})
		}
	}
	if err == nil && t.Key.Kind == parse.Claim {
		err = w.checkVolume(ctx)
	}
	if err != nil {
		return Applied{}, w.explain(err)
	}
	wrote := w.before == nil || w.before.GetResourceVersion() != w.after.GetResourceVersion()
	return Applied{Observe(r.kind(), w.after), wrote, replace, w.autoscaled}, nil
}

func withSecrecy(ctx context.Context, t *plan.Target) context.Context {
	if t.Key.Kind == parse.Secret {
		return context.WithValue(ctx, secretRequest{}, true)
	}
	return ctx
}

// mayReplace reports whether an object that cannot be changed may be deleted.
func (w *write) mayReplace() bool {
	return w.target.Object.Replace && !w.target.Key.Kind.Protected() || w.isFinishedJob()
}

// isFinishedJob reports whether the object is only the record of a run, which a new one may take the place of.
func (w *write) isFinishedJob() bool {
	var job batchv1.Job
	return w.replacesWhenFinished() && runtime.DefaultUnstructuredConverter.FromUnstructured(w.before.Object, &job) == nil &&
		hasFinished(&job)
}

func (d *draft) replacesWhenFinished() bool {
	return d.target.Key.Kind == parse.Job && child(d.metadata, "annotations")[parse.AnnotationReplace] != "false"
}

// Delete deletes the object if it still has this UID.
func (c *Client) Delete(ctx context.Context, r Resource, key parse.Key, uid string) error {
	err := c.objects(r, key.Namespace).Delete(ctx, key.Name, metav1.DeleteOptions{
		Preconditions: metav1.NewUIDPreconditions(uid),
		// A Job would otherwise leave its pods behind.
		PropagationPolicy: ptr.To(metav1.DeletePropagationBackground),
	})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// Release takes lite's marks off the object with this UID, and keeps the rest.
// heir, if set, is the Helm release of a chart in the manifests, which may then adopt it.
func (c *Client) Release(ctx context.Context, r Resource, key parse.Key, uid, heir string) error {
	object, err := c.objects(r, key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && string(object.UID) != uid {
		return nil
	} else if err != nil {
		return err
	}
	managers := slices.DeleteFunc(object.ManagedFields, isOwnEntry)
	if len(managers) == 0 {
		// An empty list would mean "no change".
		managers = []metav1.ManagedFieldsEntry{{}}
	}
	annotations := map[string]any{}
	for _, name := range parse.Marks {
		annotations[name] = nil
	}
	labels := map[string]any{wellknown.LabelManaged: nil}
	if heir != "" {
		labels[chart.LabelManagedBy] = "Helm"
		annotations[chart.AnnotationRelease], annotations[chart.AnnotationTarget] = heir, chart.BareTarget
	}
	_, err = c.patchMetadata(ctx, r, key, map[string]any{
		"resourceVersion": object.ResourceVersion,
		"labels":          labels,
		"annotations":     annotations,
		"managedFields":   managers,
	})
	return err
}

// Relocate records that an object's file has changed, without applying it.
func (c *Client) Relocate(ctx context.Context, r Resource, t *plan.Target, uid string) (Seen, error) {
	return c.patchMetadata(ctx, r, t.Key, map[string]any{
		"uid":         uid,
		"annotations": map[string]any{parse.AnnotationDirectory: t.Origin.Dir, parse.AnnotationFile: t.Origin.File},
	})
}

// Resume ends the pause of the object with this UID.
func (c *Client) Resume(ctx context.Context, r Resource, key parse.Key, uid string) (Seen, error) {
	return c.patchMetadata(ctx, r, key, map[string]any{"uid": uid, "labels": map[string]any{parse.LabelPaused: nil}})
}

func (c *Client) patchMetadata(ctx context.Context, r Resource, key parse.Key, metadata map[string]any) (Seen, error) {
	data, err := json.Marshal(map[string]any{"metadata": metadata})
	if err != nil {
		return Seen{}, err
	}
	object, err := c.objects(r, key.Namespace).Patch(ctx, key.Name, types.MergePatchType, data,
		metav1.PatchOptions{FieldManager: FieldManager})
	if err != nil {
		return Seen{}, err
	}
	return Observe(r.kind(), object), nil
}
