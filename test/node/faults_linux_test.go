package node

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

func TestHungNodesCostOnlyTheirOwnMetrics(t *testing.T) {
	if !alone(t) {
		return
	}
	box.Sh(t, plugIn)
	s := box.Start(t)
	box.Await(t, "kubectl top node box")
	// The kernel takes the connections, and nothing answers. With so many, one of them is all but sure to be asked first.
	silent := h.Must(net.Listen("tcp", device+":0"))
	defer func() { _ = silent.Close() }()
	for i := range 30 {
		h.Must(s.Client.CoreV1().Nodes().Create(t.Context(),
			&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("hung-", i)}, Status: corev1.NodeStatus{
				Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: device}},
				DaemonEndpoints: corev1.NodeDaemonEndpoints{
					KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(silent.Addr().(*net.TCPAddr).Port)},
				},
			}}, metav1.CreateOptions{}))
	}
	box.Sh(t, "kubectl get --raw /apis/metrics.k8s.io/v1beta1/nodes", `"name":"box"`)
}

func TestTheProxyKnowsTheNodesZone(t *testing.T) {
	if !alone(t) {
		return
	}
	s := box.Start(t, "--kubelet-arg=node-labels=topology.kubernetes.io/zone=east")
	s.Apply(t, service("a", "ports: [{port: 80}]")+`---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: a, labels: {kubernetes.io/service-name: a}}, addressType: IPv4,
  ports: [{name: "", port: 80}],
  endpoints: [{addresses: [192.0.2.11], hints: {forZones: [{name: east}]}}, {addresses: [192.0.2.12], hints: {forZones: [{name: west}]}}]}`)
	const targets = `nft list table ip kube-proxy | grep -A4 'chain service-.*default/a/' | grep -o '192\.0\.2\.1[12]' | sort -u | xargs`
	expect(t, box.Await(t, targets+" | grep ."), "192.0.2.11")
	box.Sh(t, "kubectl label --overwrite node box topology.kubernetes.io/zone=west")
	box.Await(t, targets+" | grep -x 192.0.2.12")
}

func TestAnAgentSaysThatItsAPIPortIsTaken(t *testing.T) {
	hosts := site(t, "server", "agent")
	if hosts == nil {
		return
	}
	server, agent := hosts[0], hosts[1]
	server.Start(t, "server", "--node=local", outward)
	box.Sh(t, agent.On("busybox httpd -p 0.0.0.0:6443"))
	agent.Start(t, "agent", urlOf(server), "--token="+box.Sh(t, server.On("lite token create")))
	box.Try(t, agent.On("lite status")).Expect(t, 3, "another program has TCP port 6443")
	box.Sh(t, agent.On("kill $(pidof busybox)"))
	box.Await(t, agent.On("lite status && busybox nc -w 3 10.42.0.1 6443 </dev/null"))
}

// A FUSE mount that nobody serves is like a network mount whose server has gone.
func TestTheWatchdogNoticesAHungKubelet(t *testing.T) {
	if !alone(t) {
		return
	}
	fuse, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		h.Lacking(t, "/dev/fuse")
	}
	cmd := h.ServerCommand(t, box.Data, "--node=local")
	cmd.Env = append(cmd.Env, "WATCHDOG_USEC=8000000")
	s := h.Launch(t, box.Data, cmd)
	s.WaitReady(t)
	const orphan = "/var/lib/lite/node/kubelet/pods/orphan"
	defer func() { _ = fuse.Close() }()
	box.Sh(t, "mkdir -p "+orphan+"/volumes; touch "+orphan+"/volumes/kept")
	if err := unix.Mount("dead", orphan+"/volumes", "fuse", 0,
		fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", fuse.Fd())); err != nil {
		t.Fatal(err)
	}
	if code := s.Wait(t).ExitCode(); code != 1 || !strings.Contains(s.Log(), "the kubelet has hung") {
		t.Errorf("it ended with %d", code)
	}
}
