package ingress

import (
	"context"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/lite/lite/pkg/ingress"
	"github.com/lite/lite/pkg/join"
)

// KeyAccess lets an agent that is to serve the Ingresses read the Secrets that they name, each by its name.
func KeyAccess(cluster ingress.Cluster, nodes corelisters.NodeLister) authorizer.AuthorizerFunc {
	return func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		if a.GetResource() != "secrets" || a.GetAPIGroup() != "" || !a.IsReadOnly() || a.GetName() == "" || a.GetNamespace() == "" ||
			a.GetUser() == nil || !slices.Contains(a.GetUser().GetGroups(), join.AgentGroup) {
			return authorizer.DecisionNoOpinion, "", nil
		}
		if node, err := nodes.Get(strings.TrimPrefix(a.GetUser().GetName(), "system:node:")); err == nil && ingress.RunsOn(node) {
			for _, i := range cluster.Served(a.GetNamespace()) {
				if slices.ContainsFunc(i.Spec.TLS, func(tls networkingv1.IngressTLS) bool { return tls.SecretName == a.GetName() }) {
					return authorizer.DecisionAllow, "the node serves the Ingress " + ingress.NameOf(i), nil
				}
			}
		}
		return authorizer.DecisionNoOpinion, "", nil
	}
}
