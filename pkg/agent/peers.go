//go:build linux

package agent

import (
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/node/network"
	"github.com/lite/lite/pkg/node/network/overlay"
	"github.com/lite/lite/pkg/nodes"
)

// self has an empty Node while the cluster has none for this machine.
func (e env) self() overlay.Self {
	self := overlay.Self{Node: &corev1.Node{}}
	if node, err := e.Informers.Core().V1().Nodes().Lister().Get(e.Name); err == nil {
		self.Node = node
	}
	if !e.cfg.Local.EncryptPodTraffic {
		self.Networks = e.Network.Networks()
	}
	if e.Tunnels != nil {
		self.Servers = e.Tunnels.Reached()
	}
	return self
}

// otherNodes lists those whose pods can be routed to. A node with no uplink has the bridge's address.
func (e env) otherNodes() []*corev1.Node {
	return slices.DeleteFunc(nodes.List(e.Informers.Core().V1().Nodes().Lister()), func(node *corev1.Node) bool {
		pods, address := e.network.Cluster, nodes.AddressOf(node)
		return node.Name == e.Name || !pods.Contains(nodes.PodCIDROf(node).Addr()) || !address.Is4() || pods.Contains(address)
	})
}

// newPeers returns a loop that keeps the routes, and an agent's list of servers, up to date with the cluster.
func newPeers(env env) lifecycle.Service {
	members, endpoints := env.Informers.Core().V1().Nodes(), env.Informers.Discovery().V1().EndpointSlices()
	// oldRange is an earlier one of the node's, in which pods may still run.
	var oldRange netip.Prefix
	return env.loop(func(ctx context.Context) error {
		earlier := env.network.Layout().PodCIDR
		layout := network.Layout{PodCIDR: earlier}
		self := env.self()
		if podCIDR := nodes.PodCIDROf(self.Node); env.network.Cluster.Contains(podCIDR.Addr()) {
			layout.PodCIDR = podCIDR
		}
		for _, node := range env.otherNodes() {
			_, distant := self.PeerOf(node)
			layout.Peers = append(layout.Peers, network.Peer{
				Name: node.Name, Address: nodes.AddressOf(node), PodCIDR: nodes.PodCIDROf(node), Encrypted: distant && env.network.Overlay,
			})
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
	}, members.Informer(), endpoints.Informer()).Service("route to the pods")
}
