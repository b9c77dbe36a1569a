//go:build linux

package network

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/containernetworking/plugins/pkg/netlinksafe"
	"github.com/vishvananda/netlink"
)

// A peerLink is a link of the host's, with the peers and their pods whose packets may arrive on it.
type peerLink struct {
	Link    int
	Sources []netip.Prefix
}

// peerLinks allows every link on a peer's network, where a check of the reverse path would allow only one:
// a device may be there by both cable and Wi-Fi. For a distant peer, it is the link that leads to it.
func peerLinks(peers []Peer) ([]peerLink, error) {
	if len(peers) == 0 {
		return nil, nil
	}
	assigned, err := netlinksafe.AddrList(nil, netlink.FAMILY_V4)
	if err != nil {
		return nil, err
	}
	byLink := map[int][]netip.Prefix{}
	for _, peer := range peers {
		sources := []netip.Prefix{netip.PrefixFrom(peer.Address, 32)}
		if peer.PodCIDR.IsValid() {
			sources = append(sources, peer.PodCIDR)
		}
		near := false
		for _, own := range assigned {
			if own.Contains(peer.Address.AsSlice()) {
				byLink[own.LinkIndex], near = append(byLink[own.LinkIndex], sources...), true
			}
		}
		if near {
			continue
		}
		for _, source := range sources {
			routes, _ := netlink.RouteGet(source.Addr().AsSlice()) // with no route, it could not be answered
			for _, route := range routes {
				byLink[route.LinkIndex] = append(byLink[route.LinkIndex], source)
			}
		}
	}
	var all []peerLink
	for _, link := range slices.Sorted(maps.Keys(byLink)) {
		slices.SortFunc(byLink[link], netip.Prefix.Compare)
		all = append(all, peerLink{link, slices.Compact(byLink[link])})
	}
	return all, nil
}

func (i peerLink) equal(other peerLink) bool {
	return i.Link == other.Link && slices.Equal(i.Sources, other.Sources)
}
