package chart

import (
	_ "embed" // for CRDs
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CRDs defines the two kinds. HelmChart comes last, so that whoever has seen it can count on both.
//
//go:embed crds.yaml
var CRDs string

// LabelManagedBy is "lite" on those CRDs, and "Helm" on the objects of a release.
const LabelManagedBy = "app.kubernetes.io/managed-by"

// The reasons why lite installs no chart.
var (
	ErrOtherController = errors.New("lite leaves HelmCharts to another controller")
	ErrCoreBuild       = errors.New("the core build of lite leaves charts out: use the full build, or add the output of `helm template`")
)

// IsOwnCRD reports whether a CRD is lite's of HelmChart. Another's is served by another controller.
func IsOwnCRD(crd metav1.Object) bool {
	return crd.GetName() == Resource.GroupResource().String() && crd.GetLabels()[LabelManagedBy] == "lite"
}
