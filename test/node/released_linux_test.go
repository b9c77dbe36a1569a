//go:build released

package node

import (
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

var released = flag.String("released", "", "the `binary` of the last release")

// itsManual has the commands of the last release's manual that a running server takes, with what each needs before it.
const itsManual = `cd /tmp; export LITE_DATA_DIR=/var/lib/lite
lite status --wait; lite status -o json | grep '"state": "ready"'; lite version -o json | grep kubernetesVersion
lite manifests check $app; lite manifests diff $app >/dev/null || test $? = 1; cp $app /var/lib/lite/manifests/; lite manifests list
lite manifests prune --dry-run; lite manifests prune; lite manifests prune --protected; lite manifests prune --release
kubectl -n kube-system get configmaps -l lite.internal/manifests=file \
  -o custom-columns=FILE:.data.path,STATE:.data.state,OBJECTS:.data.objects,ERRORS:.data.errors | grep 'web.yaml *applied'
kubectl get events -A --field-selector source=lite-manifests
test -s "$(lite backup create)"; lite backup create --output site.tar.gz; lite backup create -o - | tar -tz; lite backup list
lite token create; lite token list; lite images import /var/lib/lite/images/busybox.tar; lite images list | grep busybox
lite secrets-encrypt status; lite secrets-encrypt rotate; lite certificate check; lite config print; lite config validate
lite kubeconfig --server https://127.0.0.1:6443 >admin.yaml; kubectl --kubeconfig admin.yaml get namespaces
lite kubeconfig --user on-call --group viewers --ttl 30d --server https://127.0.0.1:6443 >on-call.yaml
lite kubectl create clusterrolebinding viewers --clusterrole view --group viewers; kubectl --kubeconfig on-call.yaml get pods
for shell in bash zsh fish; do lite completion $shell | grep -q lite; done
unset LITE_DATA_DIR; lite run --manifests-dir /var/lib/lite/manifests -- kubectl get service web`

func TestASiteOfTheLastReleaseUpgrades(t *testing.T) {
	hosts := site(t, "server", "agent")
	if hosts == nil {
		return
	}
	server, agent := hosts[0], hosts[1]
	install := func(host *box.Host, binary string) { box.Sh(t, host.On("ln -sf "+binary+" /run/bin/lite")) }
	restart := func(host *box.Host, args ...string) {
		box.Sh(t, host.On("pkill -x lite"))
		box.Await(t, host.On("! pgrep -x lite"))
		install(host, h.Binary(t))
		host.Start(t, args...)
	}
	install(server, *released)
	install(agent, *released)
	serving := []string{"server", "--node=local", outward, "--secrets-encryption"}
	server.Start(t, serving...)
	agent.Start(t, "agent", urlOf(server), "--token="+box.Sh(t, server.On("lite token create")))
	examples := filepath.Join(h.Root(), "manifests/examples")
	box.Sh(t, fmt.Sprintf("sed 's/securityContext:/%s\\n      &/' %s/web.yaml >%s/manifests/web.yaml",
		strings.NewReplacer(",", "", "/", `\/`).Replace(on(server)), examples, server.Data))
	applyOn(t, server, "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: far}, "+
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}\n"+
		pod("far", "echo start >>/data/index.html; exec httpd -f -p 0.0.0.0:80 -h /data",
			on(agent)+"volumes: [{name: d, persistentVolumeClaim: {claimName: far}}]", "volumeMounts: [{name: d, mountPath: /data}]")+
		service("far", "selector: {app: far}, ports: [{port: 80}]"))
	// Each pod adds a line to its volume when it starts.
	startedOnce := func() {
		t.Helper()
		box.Await(t, "test $("+get+server.Address+":8080 | wc -l) = 1")
		box.Await(t, server.On("test $(kubectl exec deploy/web -- timeout 3 wget -qO- far | wc -l) = 1"))
		box.Await(t, server.On("test $(kubectl exec far -- timeout 3 wget -qO- web:8080 | wc -l) = 1"))
	}
	startedOnce()
	backup := box.Sh(t, server.On("lite backup create"))

	t.Log("the server is upgraded, and works with its old agent")
	restart(server, serving...)
	startedOnce()

	t.Log("the agent is upgraded, with no token")
	restart(agent, "agent", urlOf(server))
	startedOnce()
	box.Await(t, server.On("lite status")+"; "+agent.On("lite status"))
	box.Sh(t, server.On("lite backup list"), filepath.Base(backup))

	t.Log("that release's manual still works")
	box.Sh(t, server.On("set -x; app="+examples+"/quickstart.yaml; "+itsManual))
	startedOnce()

	t.Log("its backup restores, and the claims keep their data")
	box.Sh(t, server.On("pkill -x lite"))
	box.Await(t, server.On("! pgrep -x lite"))
	box.Sh(t, server.On("lite restore "+backup+"; lite certificate rotate"))
	server.Start(t, serving...)
	box.Await(t, "test $("+get+server.Address+":8080 | wc -l) = 2")
	box.Await(t, server.On("kubectl exec deploy/web -- timeout 3 wget -qO- far | grep start; lite status"))
}
