package node

import (
	"testing"

	"github.com/lite/lite/test/node/box"
)

// refusal is the YAML of a policy that refuses some requests, until lift.
func refusal(operations, resources string) string {
	return `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: refusal}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: [v1], operations: [` + operations + `], resources: [` + resources + `]}]},
  validations: [{expression: "false", message: refused by a test}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: refusal},
  spec: {policyName: refusal, validationActions: [Deny]}}
`
}

const lift = "kubectl delete validatingadmissionpolicybinding refusal"

func TestStatusSaysWhatAPolicyKeepsLiteFromDoing(t *testing.T) {
	if !alone(t) {
		return
	}
	s := box.Start(t)
	claim := func(size string) string {
		return "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, " +
			"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: " + size + "}}}}\n"
	}
	for _, step := range []struct{ task, resource, objects, done string }{
		{
			"report which ports are free", "nodes", service("first", "type: LoadBalancer, ports: [{port: 8080}]"),
			"kubectl get service first -o jsonpath={.status.loadBalancer.ingress} | grep ip",
		},
		{
			"give load balancers their addresses", "services/status", service("second", "type: LoadBalancer, ports: [{port: 8081}]"),
			"kubectl get service second -o jsonpath={.status.loadBalancer.ingress} | grep ip",
		},
		{
			"give Ingresses their addresses", "ingresses/status",
			"{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web}, " +
				"spec: {defaultBackend: {service: {name: first, port: {number: 8080}}}}}",
			"kubectl get ingress web -o jsonpath={.status.loadBalancer.ingress} | grep ip",
		},
		{
			"make or reclaim a volume", "persistentvolumes",
			claim("1Mi") + pod("user", serve, "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]", ""),
			"kubectl get pvc data -o jsonpath={.status.phase} | grep Bound",
		},
		{
			"resize claims", "persistentvolumes", claim("2Mi"),
			"kubectl get pvc data -o jsonpath={.status.capacity.storage} | grep 2Mi",
		},
	} {
		// The policy also refuses ConfigMaps, which shows when it is in force.
		s.Apply(t, refusal("CREATE, UPDATE", "configmaps, "+step.resource))
		box.Await(t, "kubectl create configmap probe --dry-run=server 2>&1 | grep 'refused by a test'")
		s.Apply(t, step.objects)
		box.Await(t, "lite status | grep 'lite cannot "+step.task+".*refused by a test'")
		box.Sh(t, lift+"; kubectl delete validatingadmissionpolicy refusal")
		box.Await(t, "kubectl create configmap probe --dry-run=server")
		box.Await(t, step.done)
		box.Await(t, "! lite status | grep 'lite cannot'")
	}
}
