//go:build linux

// Package overlay carries pods' traffic over WireGuard to the nodes that share no link with this one, or to all.
//
// A node has no link, key or port for that until it has such a peer. It then makes an offer on its Node, from which the peer
// learns the key, and also that it is wanted. Both ends of a pair therefore come to the same choice.
package overlay

import (
	"encoding/json"
	"net/netip"
	"slices"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
	corev1 "k8s.io/api/core/v1"

	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/pkg/nodes"
)

// Offer is the value of a Node's nodes.WireGuardAnnotation.
type Offer struct {
	Key  string `json:"key"`
	Port uint16 `json:"port"`
	// Networks are those on which the node reaches peers of its own site without WireGuard.
	Networks []netip.Prefix `json:"networks,omitempty"`
}

// Self is what this node knows of itself.
type Self struct {
	Node *corev1.Node
	// Networks are those of its links, or none if it encrypts on them too.
	Networks []netip.Prefix
	// Servers are the addresses at which it reaches servers.
	Servers []netip.Addr
}

// Peer is a node whose pods are reached over WireGuard.
type Peer struct {
	Name    string       `json:"name"`
	PodCIDR netip.Prefix `json:"podCIDR"`
	// Key is empty until the peer has made an offer.
	Key string `json:"key,omitempty"`
	// Endpoints are where it may be, the likeliest first.
	Endpoints []netip.AddrPort `json:"endpoints,omitempty"`
}

// PeerOf reports false for a node that is reached by a plain route.
func (s Self) PeerOf(node *corev1.Node) (Peer, bool) {
	offer, offered := offerOf(node)
	address, public := nodes.AddressOf(node), nodes.PublicAddressOf(node)
	// Two sites may well have the same private network.
	sameSite := public == nodes.PublicAddressOf(s.Node)
	if sameSite && isOn(s.Networks, address) && (!offered || isOn(offer.Networks, nodes.AddressOf(s.Node))) {
		return Peer{}, false
	}
	peer := Peer{Name: node.Name, PodCIDR: nodes.PodCIDROf(node), Key: offer.Key}
	candidates := []netip.Addr{public, address}
	if sameSite {
		candidates = []netip.Addr{address}
	}
	// A server in a cloud may not know its own public address.
	if node.Annotations[join.KeyAnnotation] == "" && !slices.Contains(s.Servers, address) {
		candidates = slices.Concat(s.Servers, candidates)
	}
	for _, candidate := range candidates {
		if endpoint := netip.AddrPortFrom(candidate, offer.Port); offered && candidate.IsGlobalUnicast() &&
			!slices.Contains(peer.Endpoints, endpoint) {
			peer.Endpoints = append(peer.Endpoints, endpoint)
		}
	}
	return peer, true
}

func isOn(networks []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(address) })
}

// offerOf ignores one that WireGuard would refuse, as that would hold up every other peer.
func offerOf(node *corev1.Node) (offer Offer, ok bool) {
	if json.Unmarshal([]byte(node.Annotations[nodes.WireGuardAnnotation]), &offer) != nil || offer.Port == 0 {
		return Offer{}, false
	}
	key, err := wgtypes.ParseKey(offer.Key)
	if err != nil || key == (wgtypes.Key{}) {
		return Offer{}, false
	}
	offer.Key = key.String()
	return offer, true
}

// remote is a WireGuard peer.
type remote struct {
	ranges    []netip.Prefix
	endpoints []netip.AddrPort
}

// remotesOf joins the peers that offer the same key. A node that copies another's then takes nothing from it.
func remotesOf(peers []Peer) map[wgtypes.Key]remote {
	remotes := map[wgtypes.Key]remote{}
	for _, peer := range peers {
		if key, err := wgtypes.ParseKey(peer.Key); err == nil {
			remotes[key] = remote{append(remotes[key].ranges, peer.PodCIDR), append(remotes[key].endpoints, peer.Endpoints...)}
		}
	}
	return remotes
}
