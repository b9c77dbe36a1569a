package helm

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
)

const fieldManager = "lite-helm"

var crds = schema.GroupVersionResource{Group: parse.CRD.Group, Version: "v1", Resource: "customresourcedefinitions"}

// Define brings the two CRDs up to date, and returns once they are served.
func Define(ctx context.Context, admin *rest.Config) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	client := metadata.NewForConfigOrDie(admin).Resource(crds)
	switch crd, err := client.Get(ctx, chart.Resource.GroupResource().String(), metav1.GetOptions{}); {
	case err == nil && !chart.IsOwnCRD(crd):
		return fmt.Errorf("%w, as their CRD is not lite's: remove that controller, and label the CRD %s=lite",
			chart.ErrOtherController, chart.LabelManagedBy)
	case err != nil && !apierrors.IsNotFound(err):
		return fmt.Errorf("reading the CRD of HelmChart: %w", err)
	}
	objects, _ := parse.File([]byte(chart.CRDs))
	for _, o := range objects {
		options := metav1.PatchOptions{FieldManager: fieldManager, Force: new(true)}
		if _, err := client.Patch(ctx, o.Key.Name, types.ApplyPatchType, o.JSON, options); err != nil {
			return fmt.Errorf("adding the CRD %s: %w", o.Key.Name, err)
		}
	}
	kinds := discovery.NewDiscoveryClientForConfigOrDie(admin)
	if err := wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		list, err := kinds.ServerResourcesForGroupVersion(chart.Resource.GroupVersion().String())
		return err == nil && !slices.ContainsFunc(objects, func(o parse.Object) bool {
			return !slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Kind == o.Defines.Kind.Kind })
		}), nil
	}); err != nil {
		return fmt.Errorf("waiting for the CRD of HelmChart: %w", err)
	}
	return nil
}
