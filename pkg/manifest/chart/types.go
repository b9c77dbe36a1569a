// Package chart describes Helm charts as lite meets them: k3s's HelmChart and HelmChartConfig, and archives and folders on disk.
// It needs neither Helm nor a cluster.
package chart

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The names of the two kinds.
const (
	Group      = "helm.cattle.io"
	Kind       = "HelmChart"
	ConfigKind = "HelmChartConfig"
)

// The resources of the two kinds.
var (
	Resource       = schema.GroupVersionResource{Group: Group, Version: "v1", Resource: "helmcharts"}
	ConfigResource = schema.GroupVersionResource{Group: Group, Version: "v1", Resource: "helmchartconfigs"}
)

// What lite writes on the two kinds.
const (
	// AnnotationAuthor says with whose rights the chart is installed: Administrator, or a user as JSON. Only admission sets it.
	AnnotationAuthor = "lite.internal/author"
	Administrator    = "administrator"
	// Accept is what an administrator sets AnnotationAuthor to, to vouch for what another user has written. It is never stored.
	Accept = "accept"
	// AnnotationDigest is on the HelmChart that stands for an archive or a folder in the manifests, and identifies its content.
	AnnotationDigest = "lite.internal/chart-digest"
	Finalizer        = "lite.internal/uninstall"
	// AnnotationUnmanaged is k3s's way to have a HelmChart left alone.
	AnnotationUnmanaged = "helmcharts.helm.cattle.io/unmanaged"
)

// The labels of a release that lite has made. Helm copies them to each new revision, and a rollback brings the old ones back.
const (
	// LabelOwner holds the Owner of its HelmChart.
	LabelOwner = "lite.internal/helmchart"
	// LabelInputs is a digest of all that it was made from, and LabelSource of the chart alone.
	LabelInputs = "lite.internal/inputs"
	LabelSource = "lite.internal/source"
	// Imported is the LabelSource of a release that k3s made.
	Imported = "imported"
)

// LabelUntrusted is on each revision of any release that was written by someone who is not an administrator. Admission sets it.
const LabelUntrusted = "lite.internal/untrusted"

// ErrUntrusted refuses to act with an administrator's rights on a release that has such a revision.
func ErrUntrusted(namespace, name string, spec Spec) error {
	return fmt.Errorf("someone who is not an administrator has written a revision of the release: delete that revision, or read it and "+
		"accept it with `kubectl -n %s label %s -l owner=helm,name=%s %s-`", namespace, spec.Records(), name, LabelUntrusted)
}

// Helm's annotations on the objects of a release.
const (
	AnnotationRelease = "meta.helm.sh/release-name"
	AnnotationTarget  = "meta.helm.sh/release-namespace"
	Policy            = "helm.sh/resource-policy"
)

// Keeps reports whether an object stays when it leaves a release, by its kind and its annotation lite.internal/prune.
func Keeps(protected bool, prune string) bool {
	return prune == "false" || protected && prune != "true"
}

// The namespaces of an archive or a folder in the manifests: that of its HelmChart, and that of its release.
const (
	BareNamespace = metav1.NamespaceSystem
	BareTarget    = metav1.NamespaceDefault
)

// HelmChart asks for a release of its own name.
type HelmChart struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec   `json:"spec"`
	Status            Status `json:"status,omitzero"`
}

// Target returns the namespace of the release.
func (c *HelmChart) Target() string { return cmp.Or(c.Spec.TargetNamespace, c.Namespace) }

// Owner identifies the HelmChart in a label. It is not the UID, which does not survive an export.
func (c *HelmChart) Owner() string {
	sum := sha256.Sum256([]byte(c.Namespace + "/" + c.Name))
	return hex.EncodeToString(sum[:16])
}

// Spec has k3s's fields, but for those about its Job.
type Spec struct {
	Source    `json:",inline"`
	Overrides `json:",inline"`

	TargetNamespace string                     `json:"targetNamespace,omitempty"`
	CreateNamespace bool                       `json:"createNamespace,omitempty"`
	Set             map[string]json.RawMessage `json:"set,omitempty"`
	TakeOwnership   bool                       `json:"takeOwnership,omitempty"`
	BackOffLimit    *int                       `json:"backOffLimit,omitempty"`
	Timeout         string                     `json:"timeout,omitempty"`
	Driver          string                     `json:"driver,omitempty"`

	RepoCA                string                       `json:"repoCA,omitempty"`
	RepoCAConfigMap       *corev1.LocalObjectReference `json:"repoCAConfigMap,omitempty"`
	RepoCASecret          *corev1.LocalObjectReference `json:"repoCASecret,omitempty"`
	AuthSecret            *corev1.LocalObjectReference `json:"authSecret,omitempty"`
	DockerRegistrySecret  *corev1.LocalObjectReference `json:"dockerRegistrySecret,omitempty"`
	AuthPassCredentials   bool                         `json:"authPassCredentials,omitempty"`
	InsecureSkipTLSVerify bool                         `json:"insecureSkipTLSVerify,omitempty"`
	PlainHTTP             bool                         `json:"plainHTTP,omitempty"`
}

// Records names the resource in which Helm keeps the release.
func (s Spec) Records() string {
	if s.Driver == "configmap" {
		return "configmaps"
	}
	return "secrets"
}

// Source says which chart is meant.
type Source struct {
	Chart        string `json:"chart,omitempty"`
	Repo         string `json:"repo,omitempty"`
	Version      string `json:"version,omitempty"`
	ChartContent string `json:"chartContent,omitempty"`
}

// Overrides are the fields that a HelmChartConfig has too.
type Overrides struct {
	ValuesContent  string          `json:"valuesContent,omitempty"`
	Values         json.RawMessage `json:"values,omitempty"`
	ValuesSecrets  []ValuesSecret  `json:"valuesSecrets,omitempty"`
	FailurePolicy  string          `json:"failurePolicy,omitempty"`
	ServerSide     string          `json:"serverSide,omitempty"`
	ForceConflicts *bool           `json:"forceConflicts,omitempty"`
}

// ValuesSecret names keys of a Secret that each hold a values file.
type ValuesSecret struct {
	Name          string   `json:"name"`
	Keys          []string `json:"keys,omitempty"`
	IgnoreUpdates bool     `json:"ignoreUpdates,omitempty"`
}

// Status is how the last attempt ended.
type Status struct {
	// Chart, Version and Revision are those of the release that is deployed.
	Chart      string             `json:"chart,omitempty"`
	Version    string             `json:"version,omitempty"`
	Revision   int                `json:"revision,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Config overrides the HelmChart of the same namespace and name.
type Config struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Overrides `json:"spec"`
}
