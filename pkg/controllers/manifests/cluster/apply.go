package cluster

import (
	"context"
	"encoding/json"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/lite/lite/pkg/controllers/manifests/parse"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
)

// Prior is what lite knows about the object that an apply will meet.
type Prior struct {
	// UID is the object's when it was last seen, and Created whether lite made it.
	UID     string
	Created bool
	// Exists is set if the object is believed to be there still.
	Exists bool
}

// Applied is the outcome of Apply.
type Applied struct {
	Seen
	Replaced bool
}

// Apply makes the cluster hold the target. Its errors are *Failure.
func (c *Client) Apply(ctx context.Context, r Resource, t *plan.Target, prior Prior) (Applied, error) {
	d, err := newDraft(t)
	if err != nil {
		return Applied{}, &Failure{Message: err.Error(), Expected: true}
	}
	if t.Key.Kind == parse.Secret {
		ctx = context.WithValue(ctx, secretRequest{}, true)
	}
	seen, uid, err := c.upsert(ctx, r, d, prior)
	if uid == "" || !c.isImmutable(ctx, r, d, err) {
		return Applied{Seen: seen}, d.explain(err)
	}
	if !mayReplace(t) {
		return Applied{}, d.explainImmutable(err)
	}
	if err := c.Delete(ctx, r, t.Key, uid); err != nil {
		return Applied{}, d.explain(err)
	}
	seen, _, err = c.upsert(ctx, r, d, Prior{})
	return Applied{Seen: seen, Replaced: true}, d.explain(err)
}

func mayReplace(t *plan.Target) bool { return t.Object.Replace && !plan.Protected(t.Key.Kind) }

// upsert creates or updates the object, and returns the UID of the one it met.
func (c *Client) upsert(ctx context.Context, r Resource, d *draft, prior Prior) (Seen, string, error) {
	uid, created := "", true
	if prior.Exists {
		uid, created = prior.UID, prior.Created
	}
	seen, err := c.patch(ctx, r, d, uid, created)
	if !apierrors.IsConflict(err) && !apierrors.IsInvalid(err) && !apierrors.IsAlreadyExists(err) {
		return seen, uid, err
	}

	// The object may not be the one that was expected.
	object, getErr := c.objects(r, d.target.Key.Namespace).Get(ctx, d.target.Key.Name, metav1.GetOptions{})
	var met Seen
	switch {
	case getErr == nil:
		met = observe(r.kind(), object)
	case !apierrors.IsNotFound(getErr):
		return Seen{}, "", getErr
	}
	switch {
	case met.Deleting:
		return Seen{}, "", ErrDeleting
	case met.UID == uid:
		return Seen{}, uid, err
	}
	seen, err = c.patch(ctx, r, d, met.UID, met.UID == "" || met.Created || met.UID == prior.UID && prior.Created)
	return seen, met.UID, err
}

var applyOptions = metav1.PatchOptions{
	FieldManager:    FieldManager,
	Force:           ptr.To(true),
	FieldValidation: metav1.FieldValidationStrict,
}

func (c *Client) patch(ctx context.Context, r Resource, d *draft, uid string, created bool) (Seen, error) {
	data, err := d.encode(uid, created)
	if err != nil {
		return Seen{}, err
	}
	key := d.target.Key
	object, err := c.objects(r, key.Namespace).Patch(ctx, key.Name, types.ApplyYAMLPatchType, data, applyOptions)
	if err != nil {
		return Seen{}, err
	}
	return observe(r.kind(), object), nil
}

// isImmutable reports whether an update that failed with err would succeed as a
// creation. Asking the server beats matching its messages, and it means that no
// object is deleted to make room for one that is then refused.
func (c *Client) isImmutable(ctx context.Context, r Resource, d *draft, err error) bool {
	if !apierrors.IsInvalid(err) {
		return false
	}
	delete(d.metadata, "uid")
	delete(d.metadata, "resourceVersion")
	_, err = c.dynamic.Resource(r.gvr()).Namespace(d.target.Key.Namespace).Create(ctx,
		&unstructured.Unstructured{Object: d.object},
		metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: FieldManager})
	return apierrors.IsAlreadyExists(err)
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
func (c *Client) Release(ctx context.Context, r Resource, key parse.Key, uid string) error {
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
	_, err = c.patchMetadata(ctx, r, key, map[string]any{
		"resourceVersion": object.ResourceVersion,
		"labels":          map[string]any{parse.LabelManaged: nil},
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
	return observe(r.kind(), object), nil
}
