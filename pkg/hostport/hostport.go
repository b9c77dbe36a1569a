// Package hostport finds out whether a program of the host has a port.
package hostport

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"syscall"

	corev1 "k8s.io/api/core/v1"
)

// IsTaken reports whether a socket listens at an address. For IPv6's unspecified one, any address of either family counts.
func IsTaken(protocol corev1.Protocol, address netip.AddrPort) bool {
	var socket io.Closer
	var err error
	switch protocol {
	case corev1.ProtocolTCP:
		socket, err = net.Listen("tcp", address.String())
	case corev1.ProtocolUDP:
		socket, err = net.ListenPacket("udp", address.String())
	default:
		return false
	}
	if err == nil {
		_ = socket.Close()
	}
	return errors.Is(err, syscall.EADDRINUSE)
}
