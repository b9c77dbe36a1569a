package kube

import (
	"context"

	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/cel/openapi/resolver"
	"k8s.io/kubernetes/cmd/kube-controller-manager/names"
	"k8s.io/kubernetes/pkg/controller/validatingadmissionpolicystatus"
)

// newPolicyStatusController type-checks policies against the API's OpenAPI
// documents, as upstream's does for custom resources. For built-in kinds
// upstream's keeps a copy of every definition, in case a policy is ever made.
func (m *Manager) newPolicyStatusController(context.Context) (runFunc, error) {
	c := m.context
	client, err := c.ClientBuilder.Client(names.ValidatingAdmissionPolicyStatusController)
	if err != nil {
		return nil, err
	}
	controller, err := validatingadmissionpolicystatus.NewController(
		c.InformerFactory.Admissionregistration().V1().ValidatingAdmissionPolicies(),
		client.AdmissionregistrationV1().ValidatingAdmissionPolicies(),
		&validating.TypeChecker{SchemaResolver: &resolver.ClientDiscoveryResolver{Discovery: client.Discovery()}, RestMapper: c.RESTMapper},
	)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) {
		controller.Run(ctx, int(c.ComponentConfig.ValidatingAdmissionPolicyStatusController.ConcurrentPolicySyncs))
	}, nil
}
