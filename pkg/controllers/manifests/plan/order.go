package plan

import (
	"sync"

	"k8s.io/client-go/kubernetes/scheme"

	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
)

const (
	rbac      = "rbac.authorization.k8s.io"
	admission = "admissionregistration.k8s.io"
)

// ranks places kinds before or after all others, which have rank 0.
var ranks = map[parse.Kind]int{
	parse.Namespace: -4,
	parse.CRD:       -4,

	// Admission looks these up when a pod or a claim is created.
	{Kind: "ResourceQuota"}:                             -3,
	{Kind: "LimitRange"}:                                -3,
	{Kind: "ServiceAccount"}:                            -3,
	{Group: "scheduling.k8s.io", Kind: "PriorityClass"}: -3,
	{Group: "node.k8s.io", Kind: "RuntimeClass"}:        -3,
	{Group: "storage.k8s.io", Kind: "StorageClass"}:     -3,
	{Group: "networking.k8s.io", Kind: "IngressClass"}:  -3,
	{Group: rbac, Kind: "ClusterRole"}:                  -3,
	{Group: rbac, Kind: "Role"}:                         -3,

	// Pods need these when they start.
	{Group: rbac, Kind: "ClusterRoleBinding"}: -2,
	{Group: rbac, Kind: "RoleBinding"}:        -2,
	parse.Secret:                              -2,
	{Kind: "ConfigMap"}:                       -2,
	{Kind: "PersistentVolume"}:                -2,
	{Kind: "PersistentVolumeClaim"}:           -1,
	{Kind: "Service"}:                         -1,
	// A workload keeps its replicas only if its autoscaler is there first.
	{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}: -1,
	// A first install with other values may make what no upgrade can change, such as a claim or a password.
	{Group: chart.Group, Kind: chart.ConfigKind}: -1,
	// A chart is a workload, and may be the operator that custom objects need until they have gone.
	parse.HelmChart: 0,

	// These can block the very objects that are to serve them.
	{Group: "apiregistration.k8s.io", Kind: "APIService"}:        2,
	{Group: admission, Kind: "MutatingWebhookConfiguration"}:     2,
	{Group: admission, Kind: "ValidatingWebhookConfiguration"}:   2,
	{Group: admission, Kind: "MutatingAdmissionPolicyBinding"}:   2,
	{Group: admission, Kind: "ValidatingAdmissionPolicyBinding"}: 2,
}

// Rank orders kinds: lower ranks are applied first and pruned last.
func Rank(kind parse.Kind) int {
	rank, listed := ranks[kind]
	if !listed && !builtInGroups()[kind.Group] {
		return rankCustom
	}
	return rank
}

// rankCustom has custom objects applied after their operators, and pruned before them.
const rankCustom = 1

var builtInGroups = sync.OnceValue(func() map[string]bool {
	groups := map[string]bool{}
	for _, version := range scheme.Scheme.PrioritizedVersionsAllGroups() {
		groups[version.Group] = true
	}
	return groups
})

// Mountable reports whether pods name objects of this kind, and cannot start without them.
func Mountable(kind parse.Kind) bool {
	return kind == parse.ConfigMap || kind == parse.Secret || kind == parse.ServiceAccount
}
