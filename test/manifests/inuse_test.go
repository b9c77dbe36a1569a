package manifests

import (
	"strings"
	"testing"

	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/test/harness"
)

func TestPruningSparesWhatPodsNeed(t *testing.T) {
	t.Parallel()
	site := func(level, annotations string) files {
		reader := strings.NewReplacer("metadata: {labels:", "metadata: {annotations: {"+annotations+"}, labels:",
			"      containers:", "      serviceAccountName: robot-"+level+"\n      containers:",
		).Replace(app("reader", "", "envFrom: [{configMapRef: {name: conf}}, {secretRef: {name: keys}}]"))
		return files{
			"site/app.yaml": reader + object("v1", "ServiceAccount", "robot-"+level, "") + configMap("unused-"+level, "v"),
			"site/kustomization.yaml": "resources: [app.yaml]\nconfigMapGenerator: [{name: conf, literals: [level=" + level + "]}]\n" +
				"secretGenerator: [{name: keys, literals: [level=" + level + "]}]\n",
		}
	}
	c := startSimulated(t, site("1", ""))
	c.await("deploy/reader", "status.availableReplicas", "1")
	old := strings.Fields(c.Lite(t, "kubectl", "get", "deploy/reader", "-o", "jsonpath={..envFrom..name}").Stdout)

	c.write(site("2", "lite.internal/simulate: unready"))
	c.awaitGone("cm/unused-1")
	held := []string{old[0] + " UsedByPods", old[1] + " UsedByPods", "robot-1 UsedByPods"}
	c.awaitHeld(held...)
	c.Lite(t, "manifests", "prune").Expect(t, 0, "Nothing to prune", "the ReplicaSet reader-")
	c.Lite(t, "manifests", "diff").Expect(t, 0, "pods need it")
	c.Lite(t, "status").Expect(t, 0)
	c.restart(func() {})
	c.awaitHeld(held...)

	c.write(site("2", ""))
	c.awaitGone("cm/"+old[0], "secret/"+old[1], "sa/robot-1")
}

func TestCustomObjectsGoBeforeTheirOperator(t *testing.T) {
	t.Parallel()
	c := start(t, files{
		"operator.yaml": widgetCRD("") + deployment("operator") + configMap("settings", "v") + widget("north", ""),
		"keep.yaml":     "# stays\n",
	})
	c.patch("widget/north", `{"metadata": {"finalizers": ["example.com/drain"]}}`)
	c.remove("operator.yaml")
	c.awaitHeld("operator AwaitsFinalizers", "settings AwaitsFinalizers", "widgets.example.com ProtectedKind")
	c.awaitOutput("manifests list", "BEING DELETED", "example.com/drain")
	harness.Eventually(t, "the deletion to count as stuck", c.LogHas("is stuck"))
	c.Lite(t, "status").Expect(t, 3, "the deletion of Widget.example.com/default/north is stuck", "example.com/drain")
	c.exist("deploy/operator", "cm/settings")

	t.Log("one that lite did not make holds the operator too, also when its CRD is deleted")
	c.Apply(t, widget("south, finalizers: [example.com/drain]", ""))
	c.patch("widget/north", `{"metadata": {"finalizers": null}}`)
	c.awaitGone("widget/north")
	c.Lite(t, "manifests", "prune", "--protected").Expect(t, 0, "widgets.example.com/default/south")
	c.exist("deploy/operator")
	c.patch("widget/south", `{"metadata": {"finalizers": null}}`)
	c.awaitGone("crd/widgets.example.com", "deploy/operator", "cm/settings")
	c.awaitOutput("status", "State:        ready")
}

func TestAnEmergency(t *testing.T) {
	t.Parallel()
	c := startSimulated(t, files{"web.yaml": app("web", "replicas: 1", "args: [good]") + widgetCRD("") + widget("w", "size: 1")})
	c.await("deploy/web", "status.availableReplicas", "1")
	c.change("web.yaml", app("web", "replicas: 1", "args: [bad]")+widgetCRD("")+widget("w", "size: 1"))
	c.Kubectl(t, "rollout", "status", "deploy/web")
	kubectl := func(args string, warning ...string) {
		t.Helper()
		result := c.Lite(t, append([]string{"kubectl"}, strings.Fields(args)...)...).Expect(t, 0, warning...)
		if len(warning) == 0 && strings.Contains(result.Stderr, "lite") {
			t.Errorf("%s: %v", args, result)
		}
	}
	const pause = "kubectl label -n default deployment.apps/web lite.internal/paused=1h"
	const state = "{.spec.replicas} {..args[0]}"
	for _, args := range []string{
		"scale deploy/web --replicas=0", "scale deploy/web --current-replicas=1 --replicas=0", "rollout undo deploy/web",
	} {
		kubectl(args, "Warning:", c.path("web.yaml"), pause)
		c.shows("deploy/web", state, "1 bad")
	}
	kubectl(`patch widget/w --type=merge -p {"spec":{"size":2}}`, "widget.example.com/w lite.internal/paused")
	kubectl("delete widget/w", "creates it again")
	kubectl("annotate deploy/web lite.internal/paused=1h", "use `kubectl label`")
	kubectl("annotate deploy/web note=mine lite.internal/paused-", "use `kubectl label`")
	kubectl("annotate deploy/web other=mine")

	c.Kubectl(t, "rollout", "status", "deploy/web")
	kubectl(strings.TrimPrefix(pause, "kubectl "))
	kubectl("rollout undo deploy/web")
	kubectl("scale deploy/web --replicas=0")
	c.restart(func() {})
	c.awaitFile("web.yaml", manifests.StatePaused)
	c.shows("deploy/web", state, "0 good")
	c.Lite(t, "status").Expect(t, 0, "Deployment.apps/default/web is paused until")
	c.Lite(t, "manifests", "diff").Expect(t, 0, "Nothing would change")
	kubectl("label deploy/web lite.internal/paused-")
	c.shows("deploy/web", state+" {.metadata.annotations.lite\\.internal/created}", "1 bad Deployment.apps/default/web")

	kubectl("label deploy/web lite.internal/paused=2s")
	c.patch("deploy/web", `{"spec": {"replicas": 0}}`)
	c.shows("deploy/web", state+" {.metadata.labels.lite\\.internal/paused}", "1 bad ")

	kubectl("label deploy/web lite.internal/paused=true")
	c.write(files{"web.yaml": "# nothing\n"})
	c.awaitHeld("web Paused", "widgets.example.com ProtectedKind")
}
