package worker

import (
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/kube"
	release "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
)

// neverPutBack are the kinds that end by themselves, and those that would come back empty and so hide the loss of their data.
var neverPutBack = []string{"Job", "Pod", "PersistentVolumeClaim", "PersistentVolume"}

// repair creates the objects that a deployed release has lost. It makes no revision, and runs no hook.
func (w *worker) repair(deployed *release.Release) error {
	client := w.config.KubeClient
	all, err := client.Build(strings.NewReader(deployed.Manifest), false)
	if meta.IsNoMatchError(err) {
		return nil // Helm cannot read a manifest whose CRD has been removed, which may well be meant
	} else if err != nil {
		return err
	}
	for _, o := range all {
		kind := o.Mapping.GroupVersionKind.GroupKind()
		if slices.Contains(neverPutBack, kind.Kind) {
			continue
		}
		if _, err := resource.NewHelper(o.Client, o.Mapping).Get(o.Namespace, o.Name); !apierrors.IsNotFound(err) {
			continue
		}
		key := parse.Key{Kind: parse.Kind(kind), Namespace: o.Namespace, Name: o.Name}
		object, err := meta.Accessor(o.Object)
		if err != nil {
			return err
		}
		object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{"app.kubernetes.io/managed-by": "Helm"}))
		release := labels.Set{chart.AnnotationRelease: w.Name, chart.AnnotationTarget: w.Namespace}
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), release))
		method := kube.ClientCreateOptionServerSideApply(isServerSide(deployed), false)
		if _, err := client.Create(kube.ResourceList{o}, method); err != nil {
			return fmt.Errorf("%s was deleted, and cannot be put back: %w", key, err)
		}
		w.result.Repaired = append(w.result.Repaired, key.String())
	}
	return nil
}
