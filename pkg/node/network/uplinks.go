//go:build linux

package network

import (
	"net"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"github.com/containernetworking/plugins/pkg/netlinksafe"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/atomicfile"
)

// guestLinks are the bridges of other programs' containers and machines, which may be up long before the host's own network is.
var guestLinks = []string{"docker*", "br-????????????", "virbr*", "podman*", "cni*", "lx?br*", "incusbr*"}

// Uplinks finds the addresses by which others know this host.
type Uplinks struct {
	Network Network
	// Fixed, if valid, is the node's address for good.
	Fixed netip.Addr
	// Interfaces, if set, are patterns for the only links that count.
	Interfaces []string
	// File keeps the node's address across a restart.
	File string

	mu   sync.Mutex
	last netip.Addr
}

// uplink is one address of the host's.
type uplink struct {
	address            netip.Addr
	link               string
	carrier, isDefault bool
}

// Addresses returns the node's address first, and then the host's others. A host with none has the bridge's.
func (u *Uplinks) Addresses() []netip.Addr {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.last.IsValid() {
		text, _ := os.ReadFile(u.File) // without it, the node chooses afresh
		u.last, _ = netip.ParseAddr(string(text))
	}
	addresses := u.choose(listUplinks())
	if own := addresses[0]; own != u.last && own != u.Network.Address() {
		u.last = own
		if atomicfile.MkdirAll(filepath.Dir(u.File), 0o700) == nil {
			_ = atomicfile.Write(u.File, []byte(own.String()), 0o600) // as above
		}
	}
	return addresses
}

// choose keeps the last address while the host has it. Otherwise it takes that of the default route, or else of any link with a carrier.
func (u *Uplinks) choose(all []uplink) []netip.Addr {
	all = slices.DeleteFunc(all, func(l uplink) bool {
		return !l.address.IsGlobalUnicast() || u.Network.Cluster.Contains(l.address) ||
			len(u.Interfaces) > 0 && !matchesAny(u.Interfaces, l.link)
	})
	own := u.Fixed
	for _, suits := range []func(uplink) bool{
		func(l uplink) bool { return l.address == u.last && !matchesAny(guestLinks, l.link) },
		func(l uplink) bool { return l.carrier && l.isDefault },
		func(l uplink) bool { return l.carrier && !matchesAny(guestLinks, l.link) },
		func(l uplink) bool { return l.carrier },
	} {
		if i := slices.IndexFunc(all, suits); i >= 0 && !own.IsValid() {
			own = all[i].address
		}
	}
	if !own.IsValid() {
		own = u.Network.Address()
	}
	var others []netip.Addr
	for _, l := range all {
		if l.address != own {
			others = append(others, l.address)
		}
	}
	slices.SortFunc(others, netip.Addr.Compare)
	return append([]netip.Addr{own}, slices.Compact(others)...)
}

func matchesAny(patterns []string, link string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, link) // the configuration has been checked
		return matches
	})
}

// listUplinks has those of the preferred default route first. A host that will not tell has none to offer.
func listUplinks() (all []uplink) {
	assigned, _ := netlinksafe.AddrList(nil, netlink.FAMILY_V4)
	routes, _ := netlinksafe.RouteList(nil, netlink.FAMILY_V4)
	add := func(a netlink.Addr, isDefault bool) {
		if link, err := netlink.LinkByIndex(a.LinkIndex); err == nil && link.Attrs().Flags&net.FlagUp != 0 {
			all = append(all, uplink{toAddr(a.IP), link.Attrs().Name, link.Attrs().RawFlags&unix.IFF_RUNNING != 0, isDefault})
		}
	}
	for _, route := range routes {
		for _, a := range assigned {
			if isDefault := route.Dst == nil || net.IP(route.Dst.Mask).IsUnspecified(); isDefault &&
				a.LinkIndex == route.LinkIndex && (route.Src == nil || route.Src.Equal(a.IP)) {
				add(a, true)
			}
		}
	}
	for _, a := range assigned {
		add(a, false)
	}
	return all
}
