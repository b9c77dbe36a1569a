//go:build linux && !core

package server

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/lite/lite/pkg/node/network"
	"github.com/lite/lite/pkg/node/registration"
)

// followPeers brings the routes, and an agent's list of servers, up to date with the cluster.
func (n *localNode) followPeers(ctx context.Context) error {
	earlier := n.network.Layout().Share
	layout := network.Layout{Share: earlier}
	for _, node := range registration.List(n.node.Cache) {
		share, address := registration.ShareOf(node), registration.AddressOf(node)
		switch {
		case !n.network.Cluster.Contains(share.Addr()):
		case node.Name == n.node.Name:
			layout.Share = share
		// A node with no uplink has the bridge's address.
		case address.Is4() && !n.network.Cluster.Contains(address):
			layout.Peers = append(layout.Peers, network.Peer{Name: node.Name, Address: address, Share: share})
		}
	}
	var servers []string
	for _, server := range published(n.cache, n.cfg) {
		servers = append(servers, server.String())
		if server.Addr() != n.keeper.HostAddress() {
			layout.Peers = append(layout.Peers, network.Peer{Name: server.String(), Address: server.Addr()})
		}
	}
	if n.member != nil {
		if err := n.member.Learn(servers); err != nil {
			n.log.Warn("cannot note the servers' addresses", "err", err)
		}
	}
	if err := n.keeper.Follow(layout); err != nil {
		return err
	}
	if earlier.IsValid() && earlier != layout.Share && n.network.OwnCNI {
		n.log.Info("giving the pods new addresses, as the node has a new range", "range", layout.Share)
		n.strays = earlier
	}
	if n.strays.IsValid() {
		if err := n.runtime.StopPodsIn(ctx, n.strays); err != nil {
			return err
		}
		n.strays = netip.Prefix{}
	}
	return nil
}

// wantedShare keeps the addresses of the pods that run. A node that is alone needs no allocator.
func (n *localNode) wantedShare() netip.Prefix {
	if share := n.network.Layout().Share; share.IsValid() || n.cfg.Elects() {
		return share
	}
	return n.network.FirstShare()
}

func (n *localNode) distantPeers() (warnings []string) {
	for _, peer := range n.keeper.Distant() {
		warnings = append(warnings, fmt.Sprintf("the node %s, at %s, is on no network of this host's, so lite has no route to its pods: have your router send %s there, or bring a CNI with tunnels", peer.Name, peer.Address, peer.Share))
	}
	return warnings
}
