package node

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

func TestAStartThatForgetsTheNodeIsRefused(t *testing.T) {
	if !alone(t) {
		return
	}
	s := box.Start(t)
	s.Apply(t, pod("a", "sleep 1000", "", ""))
	awaitPods(t, "a")
	const identities = "kubectl get nodes,pods -o jsonpath={..uid}{..containerID}"
	before := box.Sh(t, identities)
	s.Stop(t)
	for _, flags := range []string{"", "--node=simulated", "--role=api"} {
		box.Try(t, "timeout 30 lite server "+flags).Expect(t, 2, "the local node box", "--node=local", "--node=none")
	}
	s = box.Start(t)
	expect(t, box.Sh(t, identities), before)
	s.Stop(t)
	box.Start(t, "--node=none")
	expect(t, box.Sh(t, "kubectl get nodes -o name"), "")
}

func TestStatusSaysWhyTheNodeWasRefused(t *testing.T) {
	if !alone(t) {
		return
	}
	h.StartIn(t, box.Data).Stop(t)
	box.Try(t, "lite=$(command -v lite); PATH=/nowhere $lite server --node=local").Expect(t, 1, "nftables")
	box.Try(t, "lite status").Expect(t, 1, "the last server ended with: --node=local needs", "nftables")
	for _, foreign := range []string{box.Data.PKI(), string(box.Data)} {
		box.Try(t, "chown -R 1234 "+foreign+"; lite server --node=local").Expect(t, 2, foreign+" belongs to user 1234")
		box.Try(t, "lite status").Expect(t, 1, foreign+" belongs to user 1234")
		box.Try(t, "lite config validate --node=local").Expect(t, 2, foreign+" belongs to user 1234")
	}
}

func TestOnlyPodsWhoseNetworkChangesRestart(t *testing.T) {
	if !alone(t) {
		return
	}
	buildGuest(t)
	s := box.Start(t)
	s.Apply(t, pod("own", serve, "", "")+pod("host", "exec sleep 1000", "hostNetwork: true", "")+module("module", "", "", port80))
	awaitPods(t, "own", "host", "module")
	const containers, modules = "pidof httpd sleep", "pidof lite-wasm-monitor"
	all := box.Sh(t, containers+"; "+modules)

	t.Log("an upgrade from a release whose record had fewer fields, and then no proxy")
	s.Stop(t)
	box.Sh(t, `sed -i 's/,"wasmCNI":"[^"]*"//; s/,"services":"[^"]*"//' /run/lite/node.json`)
	box.Start(t).Stop(t)
	s = box.Start(t, "--disable=proxy")
	expect(t, box.Sh(t, containers+"; "+modules), all)
	expect(t, box.Sh(t, "nft list tables"), "table ip lite")

	t.Log("without WebAssembly, only its pods end")
	s.Stop(t)
	s = box.Start(t, "--disable=wasm")
	expect(t, box.Sh(t, containers+"; ! "+modules), strings.Split(all, "\n")[0])

	t.Log("a new range leaves the pods in the host's network alone")
	onHost := box.Sh(t, "pidof sleep")
	s.Stop(t)
	box.Start(t, "--cluster-cidr=10.99.0.0/16")
	expect(t, box.Await(t, get+"$(kubectl get pod own -o jsonpath={.status.podIP} | grep ^10.99.)"), "own")
	expect(t, box.Sh(t, "pidof sleep"), onHost)
}

// A kubelet that starts may judge its pods by the Node before it has reported on it.
func TestANewNodeHasRoomFromTheStart(t *testing.T) {
	if !alone(t) {
		return
	}
	nodes := h.Must(box.Start(t).Client.CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{}))
	defer nodes.Stop()
	box.Sh(t, "kubectl delete node box")
	for event := range nodes.ResultChan() {
		if event.Type == watch.Deleted {
			break
		}
	}
	room := (<-nodes.ResultChan()).Object.(*corev1.Node).Status.Allocatable
	if room.Pods().IsZero() || room.Cpu().IsZero() || room.Memory().IsZero() || room.StorageEphemeral().IsZero() {
		t.Errorf("it is registered with %v", room)
	}
}

func TestVerbsOnAnAgentSayThatTheyNeedAServer(t *testing.T) {
	hosts := site(t, "server", "agent")
	if hosts == nil {
		return
	}
	server, agent := hosts[0], hosts[1]
	server.Start(t, "server", outward)
	agent.Start(t, "agent", urlOf(server), "--token="+box.Sh(t, server.On("lite token create")))
	refused := func() {
		for _, verb := range []string{
			"kubectl get pods", "kubeconfig", "token create", "token list", "certificate rotate", "backup create", "backup list",
			"restore x.tar.gz", "secrets-encrypt status", "manifests list", "manifests diff", "manifests prune", "manifests sync",
			"manifests age-key",
		} {
			if r := box.Try(t, agent.On("lite "+verb)); r.Code != 1 || !strings.Contains(r.Stderr, "is an agent") ||
				strings.Count(r.Stdout+r.Stderr, "\n") != 1 {
				t.Errorf("lite %s: %v", verb, r)
			}
		}
		box.Sh(t, agent.On("lite images list; kubectl version --client"))
	}
	refused()
	agent.Kill(t)
	refused()
}
