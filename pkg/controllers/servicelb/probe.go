package servicelb

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	listers "k8s.io/client-go/listers/core/v1"

	"github.com/lite/lite/pkg/hostport"
	"github.com/lite/lite/pkg/resync"
)

// portsAnnotation says, on a Node, who has each port that a Service asks for: {"TCP/80":"free"}.
const portsAnnotation = "lite.internal/ports"

type portState string

const (
	portFree      portState = "free"
	portOfHost    portState = "host"
	portOfKubelet portState = "kubelet"
	portOfIngress portState = "ingress"
)

func portName(p corev1.ServicePort) string { return fmt.Sprintf("%s/%d", p.Protocol, p.Port) }

func portsOf(node *corev1.Node) (ports map[string]portState) {
	_ = json.Unmarshal([]byte(node.Annotations[portsAnnotation]), &ports) // then none is known to be free
	return ports
}

// Prober tells the Balancer which ports one host has free. A Service on port
// 22 would otherwise lock everyone out of the device.
type Prober struct {
	Node    string
	Address func() netip.Addr
	// KubeletPort is taken, though no socket on Address shows it.
	KubeletPort int32
	// IngressPorts are taken, even while lite is starting.
	IngressPorts func(*corev1.Node) []int32

	Client   typed.NodeInterface
	Nodes    listers.NodeLister
	Services listers.ServiceLister
}

// Sync also fails while the host has a port, so that it is tried again: no event tells of one that is freed.
func (p Prober) Sync(ctx context.Context) (waiting error) {
	node, err := p.Nodes.Get(p.Node)
	if err != nil {
		return nil // its arrival brings another pass
	}
	ports := map[string]portState{}
	for _, service := range balanced(p.Services) {
		for _, port := range service.Spec.Ports {
			state := portFree
			if port.Protocol == corev1.ProtocolTCP && port.Port == p.KubeletPort {
				state = portOfKubelet
			} else if port.Protocol == corev1.ProtocolTCP && slices.Contains(p.IngressPorts(node), port.Port) {
				state = portOfIngress
			} else if hostport.IsTaken(port.Protocol, netip.AddrPortFrom(p.Address(), uint16(port.Port))) {
				state = portOfHost
				waiting = fmt.Errorf("the Service %s/%s is %w for this node's address, as a program listens on %s port %d",
					service.Namespace, service.Name, resync.ErrWaiting, port.Protocol, port.Port)
			}
			ports[portName(port)] = state
		}
	}
	if maps.Equal(ports, portsOf(node)) {
		return waiting
	}
	text, _ := json.Marshal(ports) // a map of text always encodes
	node = node.DeepCopy()
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, portsAnnotation, string(text))
	_, err = p.Client.Update(ctx, node, metav1.UpdateOptions{})
	return cmp.Or(err, waiting)
}
