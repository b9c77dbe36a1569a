package servicelb

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/typed/core/v1/fake"
	listers "k8s.io/client-go/listers/core/v1"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/lite/lite/pkg/nodes"
)

func node(address string, ready corev1.ConditionStatus, ports string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: address, Labels: map[string]string{nodes.Label: "id"}, Annotations: map[string]string{"lite.internal/ports": ports},
		},
		Status: corev1.NodeStatus{
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}},
		},
	}
}

func service(name string, created int64, protocol corev1.Protocol, ports ...int32) *corev1.Service {
	s := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, CreationTimestamp: metav1.Unix(created, 0)}}
	s.Spec.Type = corev1.ServiceTypeLoadBalancer
	for _, port := range ports {
		s.Spec.Ports = append(s.Spec.Ports, corev1.ServicePort{Protocol: protocol, Port: port})
	}
	return s
}

// cluster has caches into which the client's updates go.
func cluster(t *testing.T, objects ...runtime.Object) (*fake.FakeCoreV1, listers.NodeLister, listers.ServiceLister) {
	nodes, services := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil), cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	store := func(object runtime.Object) error {
		if _, isNode := object.(*corev1.Node); isNode {
			return nodes.Update(object)
		}
		return services.Update(object)
	}
	for _, object := range objects {
		if err := store(object); err != nil {
			t.Fatal(err)
		}
	}
	client := &fake.FakeCoreV1{Fake: &clienttesting.Fake{}}
	client.AddReactor("update", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		object := action.(clienttesting.UpdateAction).GetObject()
		return true, object, store(object)
	})
	return client, listers.NewNodeLister(nodes), listers.NewServiceLister(services)
}

func TestWhoGetsWhichAddress(t *testing.T) {
	const a, b, free = "192.0.2.1", "192.0.2.2", `{"TCP/80": "free", "UDP/80": "free", "TCP/22": "free"}`
	const sshd = `{"TCP/80": "free", "TCP/22": "host"}`
	web, ssh := service("web", 2, "TCP", 80), service("web", 2, "TCP", 80, 22)
	serving, classed := web.DeepCopy(), web.DeepCopy()
	serving.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: a}}
	classed.Spec.LoadBalancerClass = new("metallb")
	type objects = []runtime.Object
	for name, c := range map[string]struct {
		objects       objects
		want, problem string // of the Service web, and of any
	}{
		"every ready node":      {objects{web, node(a, "True", free), node(b, "True", free)}, a + " " + b, ""},
		"not one that is down":  {objects{web, node(a, "Unknown", free), node(b, "True", free)}, b, ""},
		"unless all are":        {objects{web, node(a, "False", free)}, a, ""},
		"not before the probe":  {objects{web, node(a, "True", "")}, "", ""},
		"never the host's port": {objects{ssh, node(a, "True", sshd)}, "", "listens on TCP port 22"},
		"but another host's":    {objects{ssh, node(a, "True", sshd), node(b, "True", free)}, b, ""},
		"nor the kubelet's":     {objects{web, node(a, "True", `{"TCP/80": "kubelet"}`)}, "", "belongs to the kubelet"},
		"another class":         {objects{classed, node(a, "True", free)}, "", ""},
		"the older Service":     {objects{web, service("old", 1, "TCP", 80), node(a, "True", free)}, "", "the Service shop/old:"},
		"or the one that has it, whatever the clock said": {
			objects{serving, service("old", 1, "TCP", 80), node(a, "True", free)}, a, "shop/old has no",
		},
		"another protocol":            {objects{web, service("old", 1, "UDP", 80), node(a, "True", free)}, a, ""},
		"a refused one holds no port": {objects{web, service("old", 1, "TCP", 80, 22), node(a, "True", sshd)}, a, "shop/old has no"},
	} {
		t.Run(name, func(t *testing.T) {
			client, nodes, services := cluster(t, c.objects...)
			balancer := Balancer{Client: client, Nodes: nodes, Services: services, Events: &record.FakeRecorder{}}
			for range 2 {
				client.ClearActions()
				if err := balancer.Sync(t.Context()); err != nil {
					t.Fatal(err)
				}
			}
			if len(client.Actions()) > 0 {
				t.Errorf("a second pass wrote %v", client.Actions())
			}
			var addresses []string
			synced, _ := services.Services("shop").Get("web")
			for _, ingress := range synced.Status.LoadBalancer.Ingress {
				addresses = append(addresses, ingress.IP)
			}
			got, problem := strings.Join(addresses, " "), strings.Join(balancer.refusals, "\n")
			if got != c.want || !strings.Contains(problem, c.problem) || c.problem == "" && problem != "" {
				t.Errorf("got %q and the problem %q, want %q and %q", got, problem, c.want, c.problem)
			}
		})
	}
}

func TestTheProberSeesAProgramsPort(t *testing.T) {
	program, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = program.Close() }()
	port := int32(program.Addr().(*net.TCPAddr).Port)
	client, nodes, services := cluster(t, node("a", "True", ""), service("web", 1, "TCP", port, 10250), service("sensor", 1, "SCTP", port))
	prober := Prober{
		Node: "a", Address: func() netip.Addr { return netip.MustParseAddr("127.0.0.1") }, KubeletPort: 10250,
		IngressPorts: func(*corev1.Node) []int32 { return nil },
		Client:       client.Nodes(), Nodes: nodes, Services: services,
	}
	if err := prober.Sync(t.Context()); err == nil {
		t.Error("got no error, so the port would not be probed again")
	}
	probed, _ := nodes.Get("a")
	ports := portsOf(probed)
	if ports[fmt.Sprint("TCP/", port)] != "host" || ports[fmt.Sprint("SCTP/", port)] != "free" || ports["TCP/10250"] != "kubelet" {
		t.Errorf("got %v", ports)
	}
}
