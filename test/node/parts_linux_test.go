package node

import (
	"os/exec"
	"testing"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

func TestDisabledPartsAreAbsent(t *testing.T) {
	if !alone(t) {
		return
	}
	s := box.Start(t, "--disable=dns,local-storage,servicelb,proxy,metrics", "--node-name=chosen")
	s.Apply(t, pod("a", serve, "", "")+service("a", "type: LoadBalancer, selector: {app: a}, ports: [{port: 80}]"))
	awaitPods(t, "a")
	expect(t, box.Await(t, get+"$(kubectl get pod a -o jsonpath={.status.podIP})"), "a")
	expect(t, box.Sh(t, `nft list tables; kubectl get storageclasses,nodes -o name; kubectl -n kube-system get services -o name
		kubectl get service a -o jsonpath={.status.loadBalancer.ingress}; ss -Hlun; kubectl api-versions | grep metrics || true`),
		"table ip lite\nnode/chosen")

	t.Log("under a new name, the node takes the old one's place")
	s.Stop(t)
	box.Start(t, "--node-name=other")
	expect(t, box.Sh(t, "lite status >&2; kubectl get nodes -o name"), "node/other")
}

func TestAnothersRuntimeAndNetwork(t *testing.T) {
	if !alone(t) {
		return
	}
	const theirs = "ctr --address /run/theirs/containerd.sock --namespace k8s.io "
	pause := box.Busybox(t, "example.com/pause:1")
	pause.Config.Cmd = []string{"sleep", "1000"}
	settings := h.WriteFile(t, "/run/theirs.toml", `version = 2
root = "/var/lib/theirs"
state = "/run/theirs"
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "/run/theirs/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "example.com/pause:1"
restrict_oom_score_adj = true
cni.bin_dir = "/usr/lib/cni"
`)
	h.RequireRoot(t, "/usr/lib/cni/bridge")
	h.Launch(t, box.Data, exec.Command("containerd", "--config", settings))
	box.Await(t, theirs+"images import "+box.WriteArchive(t, "/run/theirs.tar", pause, box.Busybox(t, image)))

	s := box.Start(t, "--container-runtime-endpoint=/run/theirs/containerd.sock")
	box.Await(t, "lite status | grep -c 'cni plugin not initialized\\|lite imports no container images' | grep -x 2")
	h.WriteFile(t, "/etc/cni/net.d/theirs.conflist",
		`{"cniVersion": "1.0.0", "name": "theirs", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
		"ipam": {"type": "host-local", "subnet": "10.42.0.0/24"}}]}`)
	s.Apply(t, pod("a", serve, "", ""))
	awaitPods(t, "a")
	box.Await(t, "kubectl exec a -- nc -w 3 kubernetes.default 443 </dev/null")
	box.Sh(t, "lite status; test ! -e /run/lite/containerd.sock")

	s.Stop(t)
	box.Sh(t, "lite uninstall; ip link show cni0")
	expect(t, box.Sh(t, theirs+"containers ls -q"), "")
}
