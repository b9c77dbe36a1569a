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
	s := box.Start(t, "--disable=evicted-pods")
	s.Apply(t, `{apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {
  completionMode: Indexed, completions: 4, parallelism: 4, backoffLimitPerIndex: 0,
  template: {metadata: {labels: {app: job}}, spec: {restartPolicy: Never, `+misfit+`}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {`+misfit+`}}}}`)
	failed := func(app string) string {
		return "$(kubectl get pods -o name --field-selector status.phase=Failed -l app=" + app + " | wc -l)"
	}
	box.Await(t, "test "+failed("web")+" -gt 2 -a "+failed("job")+" = 4")
	box.Sh(t, "kubectl scale deployment web --replicas=0")
	s.Apply(t, refusal("DELETE", "pods"))
	box.Await(t, "kubectl delete pods -l app=job --dry-run=server 2>&1 | grep 'refused by a test'")
	box.Sh(t, "test "+failed("web")+" -gt 2")

	s.Stop(t)
	box.Start(t)
	box.Await(t, "lite status | grep 'cannot delete evicted pods.*refused by a test'")
	box.Sh(t, lift)
	// A change to any pod spares the wait for the next try.
	box.Await(t, "kubectl annotate pods -l app=job --overwrite at=$(date +%s); test "+failed("web")+"/"+failed("job")+" = 1/4")
	box.Await(t, "! lite status | grep 'cannot delete evicted pods'")
}
