//go:build linux

// Package network gives pods their addresses, and routes their traffic.
//
// Pods hang on one bridge, but reach even each other through its address. So
// every packet passes the host's nftables, with no need for br_netfilter,
// which would change how the host's other bridges behave. That address is the
// same on every node, and never leaves its own.
package network

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/containernetworking/plugins/pkg/netlinksafe"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// The names of lite's links. The second is WireGuard's, and exists only while it is used.
const (
	Bridge      = "lite0"
	OverlayLink = "lite-wg"
)

// RouteMetric lets any network of the host's win that turns up with the same range, so the device stays reachable.
const RouteMetric = 100_000

// Network is IPv4 alone. The CNI plugin reads it as JSON.
type Network struct {
	Cluster  netip.Prefix `json:"cluster"`
	Services netip.Prefix `json:"services"`
	// OwnCNI is false if another plugin connects the pods.
	OwnCNI bool `json:"ownCNI"`
	// Overlay is set if no pod's packet may leave the host's own networks unencrypted.
	Overlay bool `json:"overlay,omitempty"`
	// KubeletPort, if set, leads from the host's addresses to that port of Address, for the host and its pods.
	KubeletPort int `json:"kubeletPort"`
	// OpenKubelet extends that from the other nodes to every host, for servers that are none.
	OpenKubelet bool `json:"openKubelet"`
	// DNSPort, if set, is that of the name server at Address.
	DNSPort int `json:"dnsPort,omitempty"`
	// StateDir is on a tmpfs.
	StateDir string `json:"stateDir"`
}

// FirstPodCIDR is the part of the cluster's range that a node takes when it is alone.
func (n Network) FirstPodCIDR() netip.Prefix { return netip.PrefixFrom(n.Cluster.Addr(), 24) }

// Address is where pods find the API, the kubelet and DNS. It does not depend
// on any uplink, and no other host is let through to it.
func (n Network) Address() netip.Addr {
	if n.OwnCNI {
		return n.Cluster.Addr().Next()
	}
	// Another plugin will want the first address, and is least likely to get to the last.
	last := n.Cluster.Addr().As4()
	for bit := n.Cluster.Bits(); bit < 31; bit++ {
		last[bit/8] |= 0x80 >> (bit % 8)
	}
	return netip.AddrFrom4(last)
}

// CheckRoutes refuses ranges that would cut the host off from a network of its own.
func (n Network) CheckRoutes() error {
	routes, err := netlinksafe.RouteList(nil, netlink.FAMILY_V4)
	if err != nil {
		return fmt.Errorf("reading the routes: %w", err)
	}
	pods := cmp.Or(n.Layout().PodCIDR, n.FirstPodCIDR())
	for _, route := range routes {
		link, err := netlink.LinkByIndex(route.LinkIndex)
		if err != nil || link.Attrs().Name == Bridge || route.Dst == nil || route.Protocol == peerRoute {
			continue
		}
		to := toPrefix(route.Dst)
		bits := to.Bits()
		// A wider route, such as a VPN's, just loses a part.
		clash := func(own netip.Prefix) bool { return to.Overlaps(own) && bits >= own.Bits() }
		if n.OwnCNI && (clash(pods) || to.Overlaps(pods) && route.Gw == nil && bits >= 16) {
			return fmt.Errorf("the pods' range %s overlaps the route to %s on %s: pass another --cluster-cidr, "+
				"or remove that link if it is left from another cluster", pods, to, link.Attrs().Name)
		}
		if clash(n.Services) {
			return fmt.Errorf("the Services' range %s overlaps the route to %s on %s: pass another --service-cidr",
				n.Services, to, link.Attrs().Name)
		}
	}
	return nil
}

// SetUp makes the bridge and the rules, or puts them right.
func (n Network) SetUp() error {
	if err := n.noteForwarding(); err != nil {
		return err
	}
	// The rules come first, as they guard the address.
	if err := n.applyRules(); err != nil {
		return err
	}
	if err := n.ensureBridge(); err != nil {
		return fmt.Errorf("setting up the bridge %s: %w: the kernel needs the modules bridge and veth", Bridge, err)
	}
	if !n.OwnCNI {
		return nil
	}
	_ = n.applyFilter() // whoever has set it reports a failure
	if err := os.WriteFile(forwardingSwitch, []byte("1"), 0); err != nil {
		return fmt.Errorf("turning on net.ipv4.ip_forward: %w", err)
	}
	// For host ports on 127.0.0.1. The rules keep pods from the host's loopback.
	return os.WriteFile("/proc/sys/net/ipv4/conf/"+Bridge+"/route_localnet", []byte("1"), 0)
}

func (n Network) ensureBridge() error {
	// Left alone, a bridge's MAC address changes as pods come and go.
	err := netlink.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: Bridge, HardwareAddr: macOf(n.Address()), TxQLen: -1}})
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	bridge, err := netlinksafe.LinkByName(Bridge)
	if err != nil {
		return err
	}
	wanted := netlink.Addr{IPNet: toIPNet(netip.PrefixFrom(n.Address(), 32)), Flags: unix.IFA_F_NOPREFIXROUTE}
	assigned, err := netlinksafe.AddrList(bridge, netlink.FAMILY_V4)
	for _, addr := range assigned {
		if !addr.Equal(wanted) {
			err = errors.Join(err, netlink.AddrDel(bridge, &addr))
		}
	}
	err = errors.Join(err, netlink.AddrReplace(bridge, &wanted), netlink.LinkSetUp(bridge))
	routed := n.routed()
	earlier, failure := netlinksafe.RouteList(bridge, netlink.FAMILY_V4)
	for _, route := range earlier {
		route.Flags = 0
		if !slices.Contains(routed, toPrefix(route.Dst)) {
			failure = errors.Join(failure, netlink.RouteDel(&route))
		}
	}
	err = errors.Join(err, failure)
	for _, to := range routed {
		route := netlink.Route{
			LinkIndex: bridge.Attrs().Index, Dst: toIPNet(to), Src: n.Address().AsSlice(), Scope: netlink.SCOPE_LINK, Priority: RouteMetric,
		}
		err = errors.Join(err, netlink.RouteReplace(&route))
	}
	// If the bridge was deleted, its pods are still there.
	links, failure := netlinksafe.LinkList()
	for _, link := range links {
		if link.Attrs().Alias == Bridge && link.Attrs().MasterIndex == 0 {
			err = errors.Join(err, attach(link, bridge))
		}
	}
	return errors.Join(err, failure)
}

// HasPods reports whether any pod is plugged into the bridge.
func HasPods() bool {
	links, _ := netlinksafe.LinkList() // then none is known
	return slices.ContainsFunc(links, func(link netlink.Link) bool { return link.Attrs().Alias == Bridge })
}

// routed lists the ranges behind the bridge. With no default route, the host could not otherwise even send to a Service.
func (n Network) routed() []netip.Prefix {
	if podCIDR := n.Layout().PodCIDR; n.OwnCNI && podCIDR.IsValid() {
		return []netip.Prefix{n.Services, podCIDR}
	}
	return []netip.Prefix{n.Services}
}

// Intact reports whether all of it is still there. A firewall's reload may flush every table.
func (n Network) Intact() bool {
	bridge, err := netlinksafe.LinkByName(Bridge)
	if err != nil {
		return false
	}
	// The routes go with the address, and when the link goes down.
	routes, err := netlinksafe.RouteList(bridge, netlink.FAMILY_V4)
	return err == nil && len(routes) >= len(n.routed()) && (forwards() || !n.OwnCNI) && hasTable(table)
}

// Remove undoes SetUp.
func Remove(stateDir string) error {
	err := errors.Join(removeLink(Bridge), RemoveOverlayLink())
	_, unrouted := routePeers(nil, false)
	return errors.Join(err, unrouted, restoreForwarding(stateDir), RemoveTable(table), removeFilterTables(), closeIptables())
}

// RemoveOverlayLink is for the kernel's WireGuard, which outlasts lite.
func RemoveOverlayLink() error { return removeLink(OverlayLink) }

func removeLink(name string) error {
	link, err := netlinksafe.LinkByName(name)
	if err == nil {
		return netlink.LinkDel(link)
	} else if errors.As(err, new(netlink.LinkNotFoundError)) {
		return nil
	}
	return err
}

// macOf keeps neighbour caches right when an address passes to a new pod.
func macOf(addr netip.Addr) net.HardwareAddr {
	return append(net.HardwareAddr{0x0a, 0x6c}, addr.AsSlice()...)
}

func toAddr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

func toPrefix(network *net.IPNet) netip.Prefix {
	if network == nil {
		return netip.Prefix{}
	}
	bits, _ := network.Mask.Size()
	return netip.PrefixFrom(toAddr(network.IP), bits)
}

func toIPNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), 32)}
}
