package server

import (
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/nodes"
)

// addresses are those by which clients know this server. They are worked out at each call, as the host's may change.
type addresses struct {
	cfg config.Config
	// With a local node, pods is where they find the API, and node returns the node's own address.
	pods netip.Addr
	node func() netip.Addr
}

// endpoint is the address to publish for the kubernetes Service, as of now.
func (a addresses) endpoint() netip.Addr {
	// Each agent relays the bridge's address, which no new DHCP lease changes. Several servers need one each.
	outward := a.outwardEndpoint()
	if a.pods.IsValid() && !a.cfg.AdvertiseAddress.IsValid() && (!a.cfg.Datastore.Shared() || outward == nodes.Placeholder4) {
		return a.pods
	}
	return outward
}

// outwardEndpoint is the address by which other hosts know this server.
func (a addresses) outwardEndpoint() netip.Addr {
	if a.cfg.AdvertiseAddress.IsValid() {
		return a.cfg.AdvertiseAddress
	}
	candidates := a.outwardAddresses()
	if a.node != nil && slices.Contains(candidates, a.node()) {
		candidates = []netip.Addr{a.node()}
	}
	candidates = slices.DeleteFunc(candidates, func(addr netip.Addr) bool { return addr == a.pods })
	return chooseEndpoint(candidates, a.cfg.ServiceCIDRs[0].Addr().Is4())
}

func chooseEndpoint(candidates []netip.Addr, ipv4 bool) netip.Addr {
	for _, addr := range candidates {
		if addr.Is4() == ipv4 {
			return addr
		}
	}
	if ipv4 {
		return nodes.Placeholder4
	}
	return nodes.Placeholder6
}

// outwardAddresses are those on which other hosts can reach the listener. That
// of the default route, if there is one, comes first.
func (a addresses) outwardAddresses() []netip.Addr {
	all := []netip.Addr{a.cfg.BindAddress}
	if a.cfg.BindAddress.IsUnspecified() {
		if ip, err := utilnet.ChooseHostInterface(); err == nil {
			all = append(all, toAddr(ip))
		}
		assigned, _ := net.InterfaceAddrs() // a host that will not tell has none to offer
		for _, addr := range assigned {
			if network, ok := addr.(*net.IPNet); ok {
				all = append(all, toAddr(network.IP))
			}
		}
	}
	return slices.DeleteFunc(all, func(addr netip.Addr) bool { return !addr.IsGlobalUnicast() })
}

func toAddr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

// servingHosts are the names and addresses that clients may know the API by.
func (a addresses) servingHosts() []string {
	all := []netip.Addr{a.pods}
	if a.node != nil {
		all = append(all, a.node()) // the kubelet has this certificate too
	}
	for _, services := range a.cfg.ServiceCIDRs {
		all = append(all, services.Addr().Next())
	}
	names := []string{"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + a.cfg.ClusterDomain}
	return slices.Concat(a.ownHosts(), names, asHosts(all))
}

// ownHosts are the names and addresses of the listener.
func (a addresses) ownHosts() []string {
	hosts := slices.Concat(a.cfg.TLSSANs, []string{"localhost", "127.0.0.1", "::1"},
		asHosts(append(a.outwardAddresses(), a.cfg.BindAddress, a.cfg.AdvertiseAddress)))
	if name, err := os.Hostname(); err == nil && len(validation.IsDNS1123Subdomain(strings.ToLower(name))) == 0 {
		hosts = append(hosts, strings.ToLower(name))
	}
	return hosts
}

func asHosts(all []netip.Addr) (hosts []string) {
	for _, addr := range all {
		if addr.IsValid() && !addr.IsUnspecified() {
			hosts = append(hosts, addr.String())
		}
	}
	return hosts
}
