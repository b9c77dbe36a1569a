package node

import (
	"testing"

	"github.com/lite/lite/test/node/box"
)

func TestPodsThatTheKubeletEndsDoNotPileUp(t *testing.T) {
	if !alone(t) {
		return
	}
	// The kubelet rejects each of these, as it does any pod while the disk is full.
	const misfit = `nodeName: box, nodeSelector: {lacks: this}, containers: [{name: main, image: "` + image + `"}]`
	s := box.Start(t)
	s.Apply(t, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: keep}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}]},
  validations: [{expression: "false", message: pods stay}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: keep},
  spec: {policyName: keep, validationActions: [Deny]}}`)
	s.Apply(t, `{apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {parallelism: 4, backoffLimit: 0,
  template: {metadata: {labels: {app: job}}, spec: {restartPolicy: Never, `+misfit+`}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {`+misfit+`}}}}`)
	failed := func(app string) string {
		return "$(kubectl get pods -o name --field-selector status.phase=Failed -l app=" + app + " | wc -l)"
	}
	box.Await(t, "test "+failed("web")+" -gt 2")
	box.Sh(t, "kubectl scale deployment web --replicas=0")
	box.Await(t, "lite status | grep 'cannot delete evicted pods.*pods stay'")

	box.Sh(t, "kubectl delete validatingadmissionpolicybinding keep")
	// A change to any pod spares the wait for the next try.
	box.Await(t, "kubectl annotate pods -l app=job --overwrite at=$(date +%s); test "+failed("web")+"/"+failed("job")+" = 1/4")
	box.Await(t, "! lite status | grep 'cannot delete evicted pods'")
}
