//go:build linux

package agent

import (
	"context"
	"net/netip"

	"github.com/lite/lite/pkg/node/network"
	"github.com/lite/lite/pkg/nodes"
)

// newPeers returns a loop that keeps the routes, and an agent's list of servers, up to date with the cluster.
func newPeers(env env) func(context.Context) error {
	members, endpoints := env.Informers.Core().V1().Nodes(), env.Informers.Discovery().V1().EndpointSlices()
	// oldRange is an earlier one of the node's, in which pods may still run.
	var oldRange netip.Prefix
	return env.loop(func(ctx context.Context) error {
		earlier := env.network.Layout().PodCIDR
		layout := network.Layout{PodCIDR: earlier}
		for _, node := range nodes.List(members.Lister()) {
			podCIDR, address := nodes.PodCIDROf(node), nodes.AddressOf(node)
			switch {
			case !env.network.Cluster.Contains(podCIDR.Addr()):
			case node.Name == env.Name:
				layout.PodCIDR = podCIDR
			// A node with no uplink has the bridge's address.
			case address.Is4() && !env.network.Cluster.Contains(address):
				layout.Peers = append(layout.Peers, network.Peer{Name: node.Name, Address: address, PodCIDR: podCIDR})
			}
		}
		var servers []string
		for _, server := range nodes.Servers(endpoints.Lister(), env.network.Cluster) {
			servers = append(servers, server.String())
			if server.Addr() != env.Network.HostAddress() {
				layout.Peers = append(layout.Peers, network.Peer{Name: server.String(), Address: server.Addr()})
			}
		}
		if env.Member != nil {
			if err := env.Member.Learn(servers); err != nil {
				env.Log.Warn("cannot note the servers' addresses", "err", err)
			}
		}
		if err := env.Network.Follow(layout); err != nil {
			return err
		}
		if earlier.IsValid() && earlier != layout.PodCIDR && env.network.OwnCNI {
			env.Log.Info("giving the pods new addresses, as the node has a new range", "range", layout.PodCIDR)
			oldRange = earlier
		}
		if oldRange.IsValid() {
			if err := env.Runtime.client.StopPodsIn(ctx, oldRange); err != nil {
				return err
			}
			oldRange = netip.Prefix{}
		}
		return nil
	}, members.Informer(), endpoints.Informer())
}
