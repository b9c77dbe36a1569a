package nodes

import (
	"net/netip"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	listers "k8s.io/client-go/listers/discovery/v1"
)

// Kubernetes refuses a loopback endpoint. When the API listens on nothing
// else, these documentation addresses (RFC 5737, RFC 3849) stand in.
var (
	Placeholder4 = netip.MustParseAddr("192.0.2.1")
	Placeholder6 = netip.MustParseAddr("2001:db8::1")
)

// Servers lists the servers behind the kubernetes Service that another host could reach.
func Servers(cache listers.EndpointSliceLister, pods netip.Prefix) (servers []netip.AddrPort) {
	slice, err := cache.EndpointSlices(metav1.NamespaceDefault).Get("kubernetes")
	if err != nil || len(slice.Ports) == 0 || slice.Ports[0].Port == nil || slice.AddressType != discoveryv1.AddressTypeIPv4 {
		return nil
	}
	for _, endpoint := range slice.Endpoints {
		if addr, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil && addr != Placeholder4 && !pods.Contains(addr) {
			servers = append(servers, netip.AddrPortFrom(addr, uint16(*slice.Ports[0].Port)))
		}
	}
	slices.SortFunc(servers, netip.AddrPort.Compare)
	return servers
}
