package cluster

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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
	ctx = withSecrecy(ctx, t)
	w := &write{client: c, resource: r, draft: &draft{target: t}, dryRun: []string{metav1.DryRunAll}}
	var preview Preview
	switch err := w.run(ctx, Prior{}); {
	case err == nil:
		preview.After = w.after.(*unstructured.Unstructured).Object
	case !w.isImmutable(ctx, err):
		return Preview{}, w.explain(err)
	case !w.mayReplace():
		return Preview{}, w.explainImmutable(err)
	default:
		preview.After, preview.Replaced = w.object, true
	}
	if w.before != nil {
		preview.Before = w.before.Object
	}
	return preview, nil
}

// PreviewAsWritten stands in for Preview when the server cannot be asked,
// because the object's namespace or CRD does not exist yet.
func PreviewAsWritten(t *plan.Target) (Preview, error) {
	d, err := newDraft(t, false)
	if err != nil {
		return Preview{}, err
	}
	return Preview{After: d.object}, nil
}
