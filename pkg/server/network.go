package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// Kubernetes refuses a loopback endpoint. When the API listens on nothing
// else, these documentation addresses (RFC 5737, RFC 3849) stand in.
var (
	placeholder4 = netip.MustParseAddr("192.0.2.1")
	placeholder6 = netip.MustParseAddr("2001:db8::1")
)

func (s *server) listen(context.Context) (err error) {
	bind, port := s.cfg.BindAddress, s.cfg.HTTPSListenPort
	s.listener, err = net.Listen("tcp", netip.AddrPortFrom(bind, uint16(port)).String())
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("port %d is in use on %s: stop the other server or pass --https-listen-port", port, bind)
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("this user may not listen on port %d: pass an --https-listen-port above 1023", port)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return fmt.Errorf("%s is not an address of this host: pass another --bind-address, or 0.0.0.0 for all of them", bind)
	case err != nil:
		return fmt.Errorf("%w: check --bind-address and --https-listen-port", err)
	}
	port = s.listener.Addr().(*net.TCPAddr).Port
	if s.podsAddress.IsValid() && !bind.IsUnspecified() && bind != s.podsAddress {
		forPods, err := net.Listen("tcp", netip.AddrPortFrom(s.podsAddress, uint16(port)).String())
		if err != nil {
			return fmt.Errorf("listening for pods: %w: pass another --https-listen-port", err)
		}
		s.listener = both(s.listener, forPods)
	}
	host := bind
	if bind.IsUnspecified() {
		host = netip.MustParseAddr("127.0.0.1") // Go's wildcard listeners take both families
	}
	s.url = "https://" + netip.AddrPortFrom(host, uint16(port)).String()
	return nil
}

// endpoint is the address to publish for the kubernetes Service, as of now.
func (s *server) endpoint() netip.Addr {
	// Each agent relays the bridge's address, which no new DHCP lease changes. Several servers need one each.
	outward := s.outwardEndpoint()
	if s.podsAddress.IsValid() && !s.cfg.AdvertiseAddress.IsValid() && (!s.cfg.Datastore.Shared() || outward == placeholder4) {
		return s.podsAddress
	}
	return outward
}

// outwardEndpoint is the address by which other hosts know this server.
func (s *server) outwardEndpoint() netip.Addr {
	if s.cfg.AdvertiseAddress.IsValid() {
		return s.cfg.AdvertiseAddress
	}
	candidates := s.outwardAddresses()
	if s.nodeAddress != nil && slices.Contains(candidates, s.nodeAddress()) {
		candidates = []netip.Addr{s.nodeAddress()}
	}
	candidates = slices.DeleteFunc(candidates, func(addr netip.Addr) bool { return addr == s.podsAddress })
	return chooseEndpoint(candidates, s.cfg.ServiceCIDRs[0].Addr().Is4())
}

func chooseEndpoint(candidates []netip.Addr, ipv4 bool) netip.Addr {
	for _, addr := range candidates {
		if addr.Is4() == ipv4 {
			return addr
		}
	}
	if ipv4 {
		return placeholder4
	}
	return placeholder6
}

// outwardAddresses are those on which other hosts can reach the listener. That
// of the default route, if there is one, comes first.
func (s *server) outwardAddresses() []netip.Addr {
	addresses := []netip.Addr{s.cfg.BindAddress}
	if s.cfg.BindAddress.IsUnspecified() {
		if ip, err := utilnet.ChooseHostInterface(); err == nil {
			addresses = append(addresses, toAddr(ip))
		}
		assigned, _ := net.InterfaceAddrs() // a host that will not tell has none to offer
		for _, addr := range assigned {
			if network, ok := addr.(*net.IPNet); ok {
				addresses = append(addresses, toAddr(network.IP))
			}
		}
	}
	return slices.DeleteFunc(addresses, func(addr netip.Addr) bool { return !addr.IsGlobalUnicast() })
}

func toAddr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}
