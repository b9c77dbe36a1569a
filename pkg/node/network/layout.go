//go:build linux

package network

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/containernetworking/plugins/pkg/netlinksafe"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// peerRoute is the protocol number by which lite knows its routes to other nodes.
const peerRoute netlink.RouteProtocol = 108

// Layout is what only the cluster can tell a node. It is kept in a file, for
// the CNI plugin and for a restart that cannot reach a server.
type Layout struct {
	// PodCIDR is this node's part of the cluster's range.
	PodCIDR netip.Prefix `json:"share,omitzero"`
	Peers   []Peer       `json:"peers,omitempty"`
}

// Peer is another node, or with no PodCIDR a server that is none.
type Peer struct {
	Name    string       `json:"name"`
	Address netip.Addr   `json:"address"`
	PodCIDR netip.Prefix `json:"share,omitzero"`
	// Encrypted means that its pods are reached over OverlayLink, or not at all.
	Encrypted bool `json:"encrypted,omitempty"`
}

func (n Network) layoutFile() string { return filepath.Join(n.StateDir, "layout.json") }

// Layout is empty until the node has first heard from the cluster after a boot.
func (n Network) Layout() (l Layout) {
	text, _ := os.ReadFile(n.layoutFile())
	_ = json.Unmarshal(text, &l)
	return l
}

// networks lists those of the host's links, in order.
func (n Network) networks() (all []netip.Prefix) {
	assigned, _ := netlinksafe.AddrList(nil, netlink.FAMILY_V4) // a host that will not tell has none to offer
	for _, addr := range assigned {
		if addr.IP.IsGlobalUnicast() && !n.Cluster.Contains(toAddr(addr.IP)) {
			all = append(all, toPrefix(addr.IPNet).Masked())
		}
	}
	slices.SortFunc(all, netip.Prefix.Compare)
	return slices.Compact(all)
}

// routePeers leaves just one route to the pods of each peer on a network of this host's. With an overlay, the others get
// one that refuses whatever the overlay's own does not take, so that nothing leaves unencrypted. Without, it returns them.
func routePeers(peers []Peer, overlay bool) (unroutable []Peer, err error) {
	assigned, err := netlinksafe.AddrList(nil, netlink.FAMILY_V4)
	if err != nil {
		return nil, err
	}
	stale, err := netlinksafe.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Protocol: peerRoute}, netlink.RT_FILTER_PROTOCOL)
	if err != nil {
		return nil, err
	}
	var missing []netlink.Route
	for _, peer := range peers {
		if !peer.PodCIDR.IsValid() {
			continue
		}
		route := netlink.Route{Dst: toIPNet(peer.PodCIDR), Protocol: peerRoute, Priority: RouteMetric + 1} // after the overlay's
		switch {
		case !peer.Encrypted && slices.ContainsFunc(assigned, func(a netlink.Addr) bool {
			return a.Contains(peer.Address.AsSlice()) && toAddr(a.IP) != peer.Address
		}):
			route.Gw = peer.Address.AsSlice()
		case overlay:
			route.Type = unix.RTN_UNREACHABLE
		default:
			unroutable = append(unroutable, peer)
			continue
		}
		if i := slices.IndexFunc(stale, func(r netlink.Route) bool {
			return toPrefix(r.Dst) == peer.PodCIDR && toAddr(r.Gw) == toAddr(route.Gw)
		}); i >= 0 {
			stale = slices.Delete(stale, i, i+1)
		} else {
			missing = append(missing, route)
		}
	}
	for _, route := range stale {
		route.Flags = 0 // the kernel refuses some of those that it reports
		err = errors.Join(err, netlink.RouteDel(&route))
	}
	for _, route := range missing {
		// A link that is down keeps its address.
		if failure := netlink.RouteReplace(&route); failure != nil && !errors.Is(failure, unix.ENETUNREACH) {
			err = errors.Join(err, fmt.Errorf("adding the route to %s through %s: %w", route.Dst, route.Gw, failure))
		}
	}
	return unroutable, err
}
