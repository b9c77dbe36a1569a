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
}

func (n Network) layoutFile() string { return filepath.Join(n.StateDir, "layout.json") }

// Layout is empty until the node has first heard from the cluster after a boot.
func (n Network) Layout() (l Layout) {
	text, _ := os.ReadFile(n.layoutFile())
	_ = json.Unmarshal(text, &l)
	return l
}

// routePeers leaves just one route to the pods of each peer on a network of this host's, and returns the other peers.
func routePeers(peers []Peer) (unroutable []Peer, err error) {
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
		if !slices.ContainsFunc(assigned, func(a netlink.Addr) bool {
			return a.Contains(peer.Address.AsSlice()) && toAddr(a.IP) != peer.Address
		}) {
			unroutable = append(unroutable, peer)
		} else if i := slices.IndexFunc(stale, func(r netlink.Route) bool {
			return toPrefix(r.Dst) == peer.PodCIDR && toAddr(r.Gw) == peer.Address
		}); i >= 0 {
			stale = slices.Delete(stale, i, i+1)
		} else {
			missing = append(missing, netlink.Route{
				Dst: toIPNet(peer.PodCIDR), Gw: peer.Address.AsSlice(), Protocol: peerRoute, Priority: routeMetric,
			})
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
