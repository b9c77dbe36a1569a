//go:build linux

package proxy

import (
	"maps"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	helpers "k8s.io/kubernetes/pkg/api/v1/service"
	watchers "k8s.io/kubernetes/pkg/proxy/config"
	netutils "k8s.io/utils/net"
)

// nobody is a range that no packet comes from.
const nobody = "255.255.255.255/32"

// Balancers says where lite's load balancers answer on this host.
type Balancers struct {
	// Addresses are the host's, with the node's first.
	Addresses func() []netip.Addr
	// Limited is set if those are not all that it has.
	Limited bool
	// IsTaken reports whether a program of the host listens there.
	IsTaken func(corev1.Protocol, netip.AddrPort) bool
}

// widen returns a Service as this host's proxy is to see it. Its status names one address for each node,
// which for this one is known, and the host's others are added to that.
func (b Balancers) widen(service *corev1.Service, known netip.Addr) *corev1.Service {
	service = service.DeepCopy()
	service.Spec.LoadBalancerSourceRanges = clientsOf(service)
	// A node port would be a way round either limit.
	if b.Limited || len(service.Spec.LoadBalancerSourceRanges) > 0 {
		for i := range service.Spec.Ports {
			service.Spec.Ports[i].NodePort = 0
		}
	}
	addresses, listed := b.Addresses(), &service.Status.LoadBalancer.Ingress
	isListed := func(a netip.Addr) bool {
		return slices.ContainsFunc(*listed, func(i corev1.LoadBalancerIngress) bool { return i.IP == a.String() })
	}
	if !isListed(known) && !slices.ContainsFunc(addresses, isListed) {
		return service
	}
	for _, address := range addresses {
		if !isListed(address) && !slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool {
			return b.IsTaken(p.Protocol, netip.AddrPortFrom(address, uint16(p.Port)))
		}) {
			*listed = append(*listed, corev1.LoadBalancerIngress{IP: address.String(), IPMode: new(corev1.LoadBalancerIPModeVIP)})
		}
	}
	return service
}

// clientsOf is nil if any may connect. Left alone, the proxier would ignore the annotation, which k3s honours, and would take a
// list with no IPv4 range to mean everyone.
func clientsOf(service *corev1.Service) []string {
	ranges, err := helpers.GetLoadBalancerSourceRanges(service)
	if err == nil && helpers.IsAllowAll(ranges) {
		return nil
	}
	clients := slices.DeleteFunc(slices.Sorted(maps.Keys(ranges)), netutils.IsIPv6CIDRString)
	if len(clients) == 0 {
		return []string{nobody}
	}
	return clients
}

// widener passes the Services on to the proxier, and the load balancers among them through widen.
type widener struct {
	watchers.ServiceHandler
	widen func(*corev1.Service) *corev1.Service

	mu        sync.Mutex
	balancers map[types.UID]balancer
}

// balancer is a Service as the API has it, and as the proxier has.
type balancer struct{ stored, shown *corev1.Service }

func (w *widener) OnServiceAdd(service *corev1.Service)    { w.OnServiceUpdate(nil, service) }
func (w *widener) OnServiceDelete(service *corev1.Service) { w.OnServiceUpdate(service, nil) }

func (w *widener) OnServiceUpdate(before, now *corev1.Service) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if before != nil && w.balancers[before.UID].shown != nil {
		before = w.balancers[before.UID].shown
		delete(w.balancers, before.UID)
	}
	if now != nil && now.Spec.Type == corev1.ServiceTypeLoadBalancer && now.Spec.LoadBalancerClass == nil {
		w.balancers[now.UID] = balancer{now, w.widen(now)}
		now = w.balancers[now.UID].shown
	}
	w.ServiceHandler.OnServiceUpdate(before, now)
}

// refresh follows the host's addresses. The proxier ignores an update that changes nothing.
func (w *widener) refresh() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for uid, b := range w.balancers {
		w.balancers[uid] = balancer{b.stored, w.widen(b.stored)}
		w.ServiceHandler.OnServiceUpdate(b.shown, w.balancers[uid].shown)
	}
}
