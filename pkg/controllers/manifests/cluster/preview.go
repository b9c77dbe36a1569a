package cluster

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lite/lite/pkg/controllers/manifests/parse"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
)

// Preview is what an apply would do to an object.
type Preview struct {
	// Before is nil if the object does not exist.
	Before, After map[string]any
	Replaced      bool
}

// Preview asks the server what applying the target would do. Its errors are
// *Failure.
func (c *Client) Preview(ctx context.Context, r Resource, t *plan.Target) (Preview, error) {
	d, err := newDraft(t)
	if err != nil {
		return Preview{}, &Failure{Message: err.Error()}
	}
	if t.Key.Kind == parse.Secret {
		ctx = context.WithValue(ctx, secretRequest{}, true)
	}
	var (
		preview Preview
		uid     string
	)
	objects := c.dynamic.Resource(r.gvr()).Namespace(t.Key.Namespace)
	if before, err := objects.Get(ctx, t.Key.Name, metav1.GetOptions{}); err == nil {
		preview.Before, uid = before.Object, string(before.GetUID())
	} else if !apierrors.IsNotFound(err) {
		return Preview{}, d.explain(err)
	}
	data, err := d.encode(uid, true)
	if err != nil {
		return Preview{}, d.explain(err)
	}
	options := applyOptions
	options.DryRun = []string{metav1.DryRunAll}
	after, err := objects.Patch(ctx, t.Key.Name, types.ApplyYAMLPatchType, data, options)
	switch {
	case err == nil:
		preview.After = after.Object
	case uid == "" || !c.isImmutable(ctx, r, d, err):
		return Preview{}, d.explain(err)
	case !mayReplace(t):
		return Preview{}, d.explainImmutable(err)
	default:
		preview.After, preview.Replaced = d.object, true
	}
	return preview, nil
}

// PreviewAsWritten stands in for Preview when the server cannot be asked,
// because the object's namespace or CRD does not exist yet.
func PreviewAsWritten(t *plan.Target) (Preview, error) {
	d, err := newDraft(t)
	if err != nil {
		return Preview{}, err
	}
	return Preview{After: d.object}, nil
}
