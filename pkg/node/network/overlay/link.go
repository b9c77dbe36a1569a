//go:build linux

package overlay

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/containernetworking/plugins/pkg/netlinksafe"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/node/network"
)

const (
	// overhead is WireGuard's over IPv6. Over IPv4 it leaves room for PPPoE, which a host behind the router cannot see.
	overhead = 80
	// leastMTU keeps a route with a wrong MTU from stopping every peer's traffic.
	leastMTU = 576
)

// ensureLink makes the kernel's link if there is none, or else wireguard-go's.
func (o *Overlay) ensureLink() (netlink.Link, error) {
	if link, err := netlinksafe.LinkByName(network.OverlayLink); err == nil {
		return link, nil
	}
	o.stopUserspace()
	noKernel := netlink.LinkAdd(&netlink.Wireguard{LinkAttrs: netlink.LinkAttrs{Name: network.OverlayLink, TxQLen: -1}})
	if noKernel != nil {
		var err error
		o.userspace, err = startUserspace(network.OverlayLink)
		if err != nil {
			return nil, fmt.Errorf("the kernel needs the module wireguard (%w) or tun (%w)", noKernel, err)
		}
	}
	o.log.Info("encrypting the pods' traffic to other nodes with WireGuard", "kernel", o.userspace == nil)
	return netlinksafe.LinkByName(network.OverlayLink)
}

func (o *Overlay) stopUserspace() {
	if o.userspace != nil {
		o.userspace()
		o.userspace = nil
	}
}

// configureLink changes only what differs.
func configureLink(link netlink.Link, s state) error {
	var err error
	if mtu := mtuFor(s.Peers); link.Attrs().MTU != mtu {
		err = netlink.LinkSetMTU(link, mtu)
	}
	if link.Attrs().Flags&net.FlagUp == 0 {
		err = errors.Join(err, netlink.LinkSetUp(link))
	}
	// A peer takes only the node's own range from it, so the host needs an address in that. No pod gets the last.
	own := netlink.Addr{IPNet: ipNet(netip.PrefixFrom(lastOf(s.PodCIDR), 32))}
	assigned, failure := netlinksafe.AddrList(link, netlink.FAMILY_V4)
	err = errors.Join(err, failure)
	for _, addr := range assigned {
		if !addr.Equal(own) {
			err = errors.Join(err, netlink.AddrDel(link, &addr))
		}
	}
	if !slices.ContainsFunc(assigned, own.Equal) {
		err = errors.Join(err, netlink.AddrAdd(link, &own))
	}
	stale, failure := netlinksafe.RouteList(link, netlink.FAMILY_V4)
	err = errors.Join(err, failure)
	for _, peer := range s.Peers {
		if i := slices.IndexFunc(stale, func(r netlink.Route) bool { return r.Dst.String() == peer.PodCIDR.String() }); i >= 0 {
			stale = slices.Delete(stale, i, i+1)
			continue
		}
		err = errors.Join(err, netlink.RouteReplace(&netlink.Route{
			LinkIndex: link.Attrs().Index, Dst: ipNet(peer.PodCIDR), Src: own.IP, Scope: netlink.SCOPE_LINK, Priority: network.RouteMetric,
		}))
	}
	for _, route := range stale {
		route.Flags = 0 // the kernel refuses some of those that it reports
		if failure := netlink.RouteDel(&route); !errors.Is(failure, unix.ESRCH) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// mtuFor fits the narrowest link that leads to a peer.
func mtuFor(peers []Peer) int {
	mtu, links := 1500, map[int]bool{}
	for _, peer := range peers {
		for _, endpoint := range peer.Endpoints {
			routes, _ := netlink.RouteGet(endpoint.Addr().AsSlice()) // with no route, nothing is sent
			for _, route := range routes {
				links[route.LinkIndex] = true
				if route.MTU > 0 {
					mtu = min(mtu, route.MTU)
				}
			}
		}
	}
	for index := range links {
		if link, err := netlink.LinkByIndex(index); err == nil && link.Attrs().Name != network.OverlayLink {
			mtu = min(mtu, link.Attrs().MTU)
		}
	}
	return max(mtu-overhead, leastMTU)
}

func lastOf(prefix netip.Prefix) netip.Addr {
	last := prefix.Addr().As4()
	for bit := prefix.Bits(); bit < 32; bit++ {
		last[bit/8] |= 0x80 >> (bit % 8)
	}
	return netip.AddrFrom4(last)
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), 32)}
}
