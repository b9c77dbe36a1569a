// Package servicelb gives Services of type LoadBalancer the node's address.
// The proxy then answers on their ports.
package servicelb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"
)

// Balancer gives each port to one Service, and none that the host itself listens on.
type Balancer struct {
	Address func() netip.Addr
	// KubeletPort is taken, though no socket on Address shows it.
	KubeletPort int32
	Client      typed.ServicesGetter
	Cache       listers.ServiceLister
	Events      record.EventRecorder

	mu       sync.Mutex
	refusals []string
}

type port struct {
	protocol corev1.Protocol
	number   int32
}

// Sync also fails while a Service has to wait, so that it is tried again: no event tells of a host's port that is freed.
func (b *Balancer) Sync(ctx context.Context) error {
	services, err := b.Cache.List(labels.Everything())
	services = slices.DeleteFunc(services, func(s *corev1.Service) bool {
		return s.Spec.Type != corev1.ServiceTypeLoadBalancer || s.Spec.LoadBalancerClass != nil
	})
	// Whoever has the address keeps it, whatever the clock said when each was made.
	slices.SortFunc(services, func(a, b *corev1.Service) int {
		return cmp.Or(len(b.Status.LoadBalancer.Ingress)-len(a.Status.LoadBalancer.Ingress),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	address, taken := b.Address(), map[port]string{{corev1.ProtocolTCP, b.KubeletPort}: "the kubelet"}
	var refusals []string
	for _, service := range services {
		name := "the Service " + service.Namespace + "/" + service.Name
		var ingress []corev1.LoadBalancerIngress
		if why := take(taken, address, service, name); why != "" {
			b.Events.Event(service, corev1.EventTypeWarning, "PortInUse", why+": choose another port")
			refusals = append(refusals, fmt.Sprintf("%s has no address, as %s: choose another port", name, why))
		} else {
			ingress = []corev1.LoadBalancerIngress{{IP: address.String(), IPMode: new(corev1.LoadBalancerIPModeVIP)}}
		}
		if !equality.Semantic.DeepEqual(service.Status.LoadBalancer.Ingress, ingress) {
			service = service.DeepCopy()
			service.Status.LoadBalancer.Ingress = ingress
			_, failure := b.Client.Services(service.Namespace).UpdateStatus(ctx, service, metav1.UpdateOptions{})
			err = errors.Join(err, failure)
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refusals = refusals; err == nil && refusals != nil {
		return errors.New(refusals[0])
	}
	return err
}

// take reserves all of a Service's ports, or says why it cannot.
func take(taken map[port]string, address netip.Addr, service *corev1.Service, name string) (why string) {
	for _, p := range service.Spec.Ports {
		if holder := taken[port{p.Protocol, p.Port}]; holder != "" {
			return fmt.Sprintf("%s port %d belongs to %s", p.Protocol, p.Port, holder)
		}
		// A Service on port 22 would otherwise lock everyone out of the device.
		if hostListens(p.Protocol, netip.AddrPortFrom(address, uint16(p.Port))) {
			return fmt.Sprintf("a program on the host listens on %s port %d", p.Protocol, p.Port)
		}
	}
	for _, p := range service.Spec.Ports {
		taken[port{p.Protocol, p.Port}] = name
	}
	return ""
}

func hostListens(protocol corev1.Protocol, address netip.AddrPort) bool {
	var socket io.Closer
	var err error
	switch protocol {
	case corev1.ProtocolTCP:
		socket, err = net.Listen("tcp4", address.String())
	case corev1.ProtocolUDP:
		socket, err = net.ListenPacket("udp4", address.String())
	default:
		return false
	}
	if err == nil {
		_ = socket.Close()
	}
	return errors.Is(err, syscall.EADDRINUSE)
}

// Problems names the Services that have to wait.
func (b *Balancer) Problems() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.refusals
}
