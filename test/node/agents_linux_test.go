package node

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/stores"
	"github.com/lite/lite/test/node/box"
)

// site makes hosts that have busybox, in a box of their own. It returns none outside the box.
func site(t *testing.T, names ...string) (hosts []*box.Host) {
	t.Helper()
	t.Parallel()
	if !box.Enter(t, t.TempDir()) {
		return nil
	}
	for i, name := range names {
		host := box.NewHost(t, name, 10+i)
		box.WriteArchive(t, filepath.Join(host.Data, "images", "busybox.tar"), box.Busybox(t, image))
		hosts = append(hosts, host)
	}
	return hosts
}

func applyOn(t *testing.T, server *box.Host, yaml string) {
	t.Helper()
	box.Sh(t, server.On("kubectl apply -f "+h.WriteFile(t, filepath.Join(t.TempDir(), "objects.yaml"), yaml)))
}

func urlOf(server *box.Host) string { return "--server=https://" + server.Address + ":6443" }

func on(host *box.Host) string { return "nodeSelector: {kubernetes.io/hostname: " + host.Name + "}," }

const (
	outward = "--bind-address=0.0.0.0"
	ready   = "kubectl wait --timeout=5s --for=condition=Ready "
)

func TestAnAgentJoinsASQLiteServer(t *testing.T) {
	hosts := site(t, "server", "agent", "impostor")
	if hosts == nil {
		return
	}
	server, agent, impostor := hosts[0], hosts[1], hosts[2]
	h.BuildWasm(t, "test/node/testdata/guest", filepath.Join(agent.Data, "images", "guest.wasm"))
	first := server.Start(t, "server", "--node=local", outward, "--kube-controller-manager-arg=node-monitor-grace-period=25s")
	token := box.Sh(t, server.On("lite token create --ttl 1h"), urlOf(server)[len("--server="):])
	second := agent.Start(t, "agent", urlOf(server), "--token="+token)
	box.Sh(t, agent.On("lite status"), "ready")

	t.Log("pods of both kinds reach each other, DNS and the API across the nodes")
	const claim = "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: far}, spec: {accessModes: [ReadWriteOnce], " +
		"resources: {requests: {storage: 1Mi}}}}\n"
	applyOn(t, server, pod("near", serve, on(server), "")+service("near", "selector: {app: near}, ports: [{port: 80}]")+claim+
		pod("far", serve, on(agent)+"volumes: [{name: data, persistentVolumeClaim: {claimName: far}}]",
			"volumeMounts: [{name: data, mountPath: /tmp}]")+
		service("far", "type: LoadBalancer, selector: {app: far}, ports: [{port: 8080, targetPort: 80}]")+
		module("module", "", on(agent), port80)+service("module", "selector: {app: module}, ports: [{port: 80}]"))
	box.Await(t, server.On(ready+"pod near far module"))
	across := server.On("kubectl exec near -- wget -qO- far:8080; kubectl exec far -- wget -qO- near; " +
		"kubectl exec near -- wget -qO- module/say:module")
	expect(t, box.Await(t, across), "far\nnear\nmodule")
	expect(t, box.Sh(t, server.On("kubectl exec far -- wget -qO- near/cgi-bin/peer")),
		box.Sh(t, server.On("kubectl get pod far -o jsonpath={.status.podIP}")))
	box.Await(t, server.On("kubectl exec far -- nc -w 3 kubernetes.default 443 </dev/null"))
	expect(t, box.Await(t, get+server.Address+":8080")+box.Await(t, get+agent.Address+":8080"), "farfar")
	box.Sh(t, "test -e "+agent.Data+"/storage/pvc-*/index.html")
	box.Await(t, server.On("kubectl top node agent"))

	t.Log("with a second node, the server's own has heartbeats too")
	renewed := server.On("kubectl -n kube-node-lease get lease server -o jsonpath={.spec.renewTime}")
	box.Await(t, fmt.Sprintf(`test "$(%s)" != %q`, renewed, box.Await(t, renewed)))

	t.Log("a token takes over no name, and an agent trusts only its own cluster")
	join := func(flags string) h.Result {
		return box.Try(t, impostor.On("timeout 60 lite agent "+urlOf(server)+" "+flags))
	}
	join("--node-name=agent --token="+token).Expect(t, 2, "the node name agent")
	join("--node-name=server --token="+token).Expect(t, 2, "the node name server")
	parts := strings.Split(token, "-")
	join("--node-name=other --token=lite1-"+strings.Repeat("0", len(parts[1]))+"-"+parts[2]).Expect(t,
		1, "not a server of the token's cluster")
	box.Sh(t, server.On("lite token delete "+token))
	join("--node-name=other --token="+token).Expect(t, 2, "was deleted")
	expect(t, box.Sh(t, server.On("kubectl get nodes -o name")), "node/agent\nnode/server")

	t.Log("cut off, and even restarted meanwhile, the agent keeps its pods")
	const containers = "kubectl get pods -o jsonpath={..containerID}"
	before := box.Sh(t, server.On(containers))
	agent.Plug(t, false)
	box.Await(t, server.On("kubectl get node agent | grep NotReady"))
	box.Await(t, agent.On("lite status | grep 'no server answers'"))
	expect(t, box.Sh(t, agent.On(get+agent.Address+":8080")), "far")
	agent.Kill(t)
	agent.Start(t, "agent", urlOf(server))
	expect(t, box.Sh(t, agent.On(get+agent.Address+":8080")), "far")
	agent.Plug(t, true)
	expect(t, box.Await(t, across), "far\nnear\nmodule")
	box.Await(t, agent.On("lite status"))
	expect(t, box.Sh(t, server.On(containers)), before)

	t.Log("a new address gets a new certificate and new routes")
	box.Sh(t, agent.On("ip address flush dev eth0; ip address add 198.51.100.99/24 dev eth0; ip route add default via "+box.Gateway))
	expect(t, box.Await(t, across), "far\nnear\nmodule")
	if secret := token[strings.LastIndex(token, ".")+1:]; strings.Contains(first.Log()+second.Log(), secret) {
		t.Error("a log has the token")
	}
}

func TestAnAgentFailsOverBetweenServers(t *testing.T) {
	hosts := site(t, "one", "two", "agent")
	if hosts == nil {
		return
	}
	one, two, agent := hosts[0], hosts[1], hosts[2]
	flags := stores.Postgres(t, stores.Options{Host: box.Gateway}).Start().With(outward)
	one.Start(t, append([]string{"server"}, flags...)...)
	two.Start(t, append([]string{"server", "--node=local"}, flags...)...)
	agent.Start(t, "agent", urlOf(one), "--token="+box.Sh(t, two.On("lite token create")))
	box.Await(t, agent.On("lite status -o json | grep "+two.Address))
	applyOn(t, one, pod("web", serve, on(two), "")+service("web", "selector: {app: web}, ports: [{port: 80}]")+
		pod("client", "sleep 1000", on(agent), ""))
	expect(t, box.Await(t, one.On("kubectl exec client -- wget -qO- web")), "web")

	t.Log("the leader, which is also the agent's only given server, loses power")
	one.Plug(t, false)
	one.Kill(t)
	applyOn(t, two, pod("later", "sleep 1000", on(agent), ""))
	box.Await(t, two.On(ready+"pod later"))
	expect(t, box.Await(t, two.On("kubectl exec later -- wget -qO- web")), "web")
	box.Await(t, two.On("kubectl get endpointslice kubernetes -o jsonpath={..addresses} | grep -v "+one.Address))
	box.Await(t, two.On("kubectl exec later -- nc -w 3 kubernetes.default 443 </dev/null"))
	box.Await(t, agent.On("lite status"))
}
