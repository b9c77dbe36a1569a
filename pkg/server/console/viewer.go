package console

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	rbac "k8s.io/client-go/applyconfigurations/rbac/v1"
	typed "k8s.io/client-go/kubernetes/typed/rbac/v1"
)

// Viewer is the user of read-only links, and the ClusterRole with what the console shows beyond Kubernetes' own role view.
const Viewer = "lite:viewer"

// viewerPaths are those of lite's own that show no secret.
var viewerPaths = []string{"/lite/status", "/lite/manifests", "/lite/manifests/objects"}

// GrantViewer gives the Viewer its rights. The administrator who asks for a link does that, so a cluster has none of this until then.
func GrantViewer(ctx context.Context, client typed.RbacV1Interface) error {
	options := metav1.ApplyOptions{FieldManager: "lite-console", Force: true}
	read := func(group string, resources ...string) *rbac.PolicyRuleApplyConfiguration {
		return rbac.PolicyRule().WithVerbs("get", "list", "watch").WithAPIGroups(group).WithResources(resources...)
	}
	if _, err := client.ClusterRoles().Apply(ctx, rbac.ClusterRole(Viewer).WithRules(
		read("", "nodes", "persistentvolumes"), read("storage.k8s.io", "storageclasses"), read("networking.k8s.io", "ingressclasses"),
		read("apiextensions.k8s.io", "customresourcedefinitions"), read("metrics.k8s.io", "nodes", "pods"),
		rbac.PolicyRule().WithVerbs("get").WithNonResourceURLs(viewerPaths...),
	), options); err != nil {
		return err
	}
	for name, role := range map[string]string{Viewer: Viewer, Viewer + ":view": "view"} {
		if _, err := client.ClusterRoleBindings().Apply(ctx, rbac.ClusterRoleBinding(name).
			WithRoleRef(rbac.RoleRef().WithAPIGroup(rbacv1.GroupName).WithKind("ClusterRole").WithName(role)).
			WithSubjects(rbac.Subject().WithAPIGroup(rbacv1.GroupName).WithKind(rbacv1.UserKind).WithName(Viewer)), options); err != nil {
			return err
		}
	}
	return nil
}
