package manifests

import (
	"strings"
	"testing"

	"github.com/lite/lite/pkg/controllers/manifests"
)

func job(metadata, spec, image string) string {
	return object("batch/v1", "Job", metadata,
		"spec:\n  template: {spec: {restartPolicy: Never, containers: [{name: c, image: '"+image+"'}]}}\n  "+spec)
}

// startSimulated is start with a node.
func startSimulated(t testing.TB, initial files, flags ...string) *cluster {
	t.Helper()
	c := prepare(t, initial)
	c.flags = append(append(c.flags, "--node=simulated"), flags...)
	c.boot()
	return c
}

func TestAnExportWorksInAnotherCluster(t *testing.T) {
	t.Parallel()
	user := strings.Replace(app("web", "", ""), "      containers:",
		"      volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]\n      containers:", 1)
	old := startSimulated(t,
		files{"site.yaml": user + claim("data", "ReadWriteOnce") + service("web", "[{port: 80}]") + job("side", "", "a") +
			object("v1", "ServiceAccount", "robot", "") +
			object("v1", "Secret", "robot, annotations: {kubernetes.io/service-account.name: robot}",
				"type: kubernetes.io/service-account-token")})
	old.await("deploy/web", "status.availableReplicas", "1")
	old.await("job/side", "status.succeeded", "1")
	old.patch("secret/robot", `{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "ServiceAccount", "name": "robot", "uid": "`+
		string(old.get("sa/robot").GetUID())+`"}]}}`)
	export := func(kinds string) string {
		return old.Lite(t, "kubectl", "get", kinds, "-o", "yaml").Expect(t, 0).Stdout
	}
	volume := field(old.get("pvc/data"), "spec.volumeName")

	c := startSimulated(t, files{"claim.yaml": export("pvc")}, "--service-cidr=10.99.0.0/16")
	c.awaitFile("claim.yaml", manifests.StateWaiting, "waits for the volume "+volume)
	c.await("pvc/data", "status.phase", "Pending")
	c.Lite(t, "status").Expect(t, 3, volume)

	c.write(files{"pods.yaml": export("pods,replicasets,endpointslices"), "tidied.yaml": configMap(
		"tidied, ownerReferences: [{apiVersion: v1, kind: ServiceAccount, name: default, uid: stale}]", "v")})
	c.change("all.yaml", export("all,pv,cm,secrets,sa"))
	c.await("pvc/data", "status.phase", "Bound")
	c.await("deploy/web", "status.availableReplicas", "1")
	c.await("job/side", "status.succeeded", "1")
	c.awaitFile("claim.yaml", manifests.StateApplied)
	c.shows("pv/"+volume, "{.spec.claimRef.uid}", string(c.get("pvc/data").GetUID()))
	c.KubectlShows(t, "token", "get", "secret/robot", "-o", "jsonpath={.data}")
	c.sync()
	if n := c.metric(`lite_manifests_operations_total\{operation="(restore|replace)"`); n != 0 {
		t.Errorf("%v objects had to be put back", n)
	}
	c.Lite(t, "status").Expect(t, 0)
}
