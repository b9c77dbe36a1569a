package nodes

import (
	"encoding/hex"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
)

// PublicAnnotation is on the Node of an agent behind NAT, and holds the address that the servers see it at. Only they can set it.
const PublicAnnotation = "lite.internal/public-address"

// A node sets these on its own Node, while it reaches other nodes' pods over WireGuard.
const (
	// WireGuardAnnotation holds its public key and its port.
	WireGuardAnnotation = "lite.internal/wireguard"
	// UnreachableAnnotation lists the nodes that it has no path to, with commas between them.
	UnreachableAnnotation = "lite.internal/wireguard-unreachable"
)

// TunnelAddressType is that of a Node's TunnelAddress. The API server prefers it, and no other program knows it.
const TunnelAddressType corev1.NodeAddressType = "LiteTunnel"

// PublicAddressOf is the zero value unless the node is behind NAT. Nodes with the same one are on the same site.
func PublicAddressOf(node *corev1.Node) netip.Addr {
	address, _ := netip.ParseAddr(node.Annotations[PublicAnnotation])
	return address
}

// TunnelAddress names the kubelet of the agent with an ID, as the private addresses of several sites may be the same.
// No packet has it. It is no host name because upstream would look that up.
func TunnelAddress(id string) netip.Addr {
	address := [16]byte{0xfd, 0x6c, 0x69, 0x74, 0x65}
	decoded, _ := hex.DecodeString(id) // an agent's is 10 bytes in hex
	copy(address[6:], decoded)
	return netip.AddrFrom16(address)
}
