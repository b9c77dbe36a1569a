//go:build linux

package wasi

import (
	"cmp"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/net/idna"
	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/channel"
)

// network is the pod's, as the process is in that namespace.
type network struct{}

type netError string

// netErrorOf is empty for nil.
func netErrorOf(err error) netError {
	if err == nil {
		return ""
	}
	errno, _ := errors.AsType[unix.Errno](err)
	return cmp.Or(netErrors()[errno], "unknown")
}

var netErrors = sync.OnceValue(func() map[unix.Errno]netError {
	return map[unix.Errno]netError{
		unix.EACCES: "access-denied", unix.EPERM: "access-denied", unix.EOPNOTSUPP: "not-supported", unix.EAFNOSUPPORT: "not-supported",
		unix.EINVAL: "invalid-argument", unix.EDESTADDRREQ: "invalid-argument", unix.ENOMEM: "out-of-memory", unix.ENOBUFS: "out-of-memory",
		unix.ETIMEDOUT: "timeout", unix.EALREADY: "concurrency-conflict", unix.EAGAIN: "would-block", unix.ENOTCONN: "invalid-state",
		unix.EISCONN: "invalid-state", unix.EMFILE: "new-socket-limit", unix.ENFILE: "new-socket-limit",
		unix.EADDRNOTAVAIL: "address-not-bindable", unix.EADDRINUSE: "address-in-use", unix.EHOSTUNREACH: "remote-unreachable",
		unix.EHOSTDOWN: "remote-unreachable", unix.ENETUNREACH: "remote-unreachable", unix.ENETDOWN: "remote-unreachable",
		unix.ECONNREFUSED: "connection-refused", unix.ECONNRESET: "connection-reset", unix.ECONNABORTED: "connection-aborted",
		unix.EMSGSIZE: "datagram-too-large",
	}
})

const ipv4, ipv6 = "ipv4", "ipv6"

type ipAddress struct {
	Case string
	IPv4 [4]uint8
	IPv6 [8]uint16
}

type socketAddress struct {
	Case string
	IPv4 struct {
		Port    uint16
		Address [4]uint8
	}
	IPv6 struct {
		Port    uint16
		Flow    uint32
		Address [8]uint16
		Scope   uint32
	}
}

func groupsOf(octets [16]byte) (groups [8]uint16) {
	for i := range groups {
		groups[i] = binary.BigEndian.Uint16(octets[2*i:])
	}
	return groups
}

func (a socketAddress) addrPort() netip.AddrPort {
	if a.Case == ipv4 {
		return netip.AddrPortFrom(netip.AddrFrom4(a.IPv4.Address), a.IPv4.Port)
	}
	var octets [16]byte
	for i, group := range a.IPv6.Address {
		binary.BigEndian.PutUint16(octets[2*i:], group)
	}
	return netip.AddrPortFrom(netip.AddrFrom16(octets), a.IPv6.Port)
}

func (a socketAddress) sockaddr() unix.Sockaddr {
	if a.Case == ipv4 {
		return &unix.SockaddrInet4{Port: int(a.IPv4.Port), Addr: a.IPv4.Address}
	}
	return &unix.SockaddrInet6{Port: int(a.IPv6.Port), ZoneId: a.IPv6.Scope, Addr: a.addrPort().Addr().As16()}
}

// isPeer reports whether one can send there.
func (a socketAddress) isPeer() bool {
	return a.addrPort().Port() != 0 && !a.addrPort().Addr().IsUnspecified()
}

func socketAddressOf(sockaddr unix.Sockaddr) (a socketAddress) {
	switch s := sockaddr.(type) {
	case *unix.SockaddrInet4:
		a.Case, a.IPv4.Port, a.IPv4.Address = ipv4, uint16(s.Port), s.Addr
	case *unix.SockaddrInet6:
		a.Case, a.IPv6.Port, a.IPv6.Address, a.IPv6.Scope = ipv6, uint16(s.Port), groupsOf(s.Addr), s.ZoneId
	}
	return a
}

type lookup struct{ *future[[]netip.Addr] }

func lookupInterface() Interface {
	return merge(Interface{"resolve-addresses": resolve}, methods("resolve-address-stream", Interface{
		"resolve-next-address": (*lookup).next, "subscribe": func(l *lookup) *pollable { return &pollable{event: l.event} },
	}))
}

func resolve(h *Host, _ *network, name string) (*lookup, netError) {
	if _, err := netip.ParseAddr(name); err != nil {
		ascii, err := idna.New(idna.MapForLookup(), idna.StrictDomainName(false)).ToASCII(name)
		if err != nil || name == "" || strings.ContainsAny(name, " /:") {
			return nil, "invalid-argument"
		}
		name = ascii
	}
	ctx := h.Context // the next request has another
	return &lookup{begin(func() ([]netip.Addr, error) { return net.DefaultResolver.LookupNetIP(ctx, "ip", name) })}, ""
}

func (l *lookup) next() (*ipAddress, netError) {
	if !channel.IsClosed(l.done) {
		return nil, "would-block"
	}
	if failure, ok := errors.AsType[*net.DNSError](l.err); ok && failure.IsNotFound {
		return nil, "name-unresolvable"
	} else if l.err != nil {
		return nil, "temporary-resolver-failure"
	}
	if len(l.value) == 0 {
		return nil, ""
	}
	address := l.value[0].Unmap()
	l.value = l.value[1:]
	if address.Is4() {
		return &ipAddress{Case: ipv4, IPv4: address.As4()}, ""
	}
	return &ipAddress{Case: ipv6, IPv6: groupsOf(address.As16())}, ""
}
