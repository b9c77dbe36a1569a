//go:build linux

package wasi

import (
	"context"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/channel"
)

// socket is what TCP and UDP have in common. It never blocks, and Go's poller does its waiting.
type socket struct {
	host   *Host
	family string
	file   *os.File
	raw    syscall.RawConn
	// spare keeps the end of the instance's life from closing it.
	spare func() bool
	// binding is set between start-bind and finish-bind.
	binding, bound     bool
	readable, writable *future[Unit]
}

func newSocket(h *Host, family string, kind int) (*socket, netError) {
	domain := unix.AF_INET
	if family == ipv6 {
		domain = unix.AF_INET6
	}
	fd, err := unix.Socket(domain, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, netErrorOf(err)
	}
	if family == ipv6 {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 1) // it cannot fail on a new socket
	}
	return adopt(h, family, fd), ""
}

func adopt(h *Host, family string, fd int) *socket {
	file := os.NewFile(uintptr(fd), "socket")
	raw, _ := file.SyscallConn() // it fails only for nil
	return &socket{host: h, family: family, file: file, raw: raw, spare: context.AfterFunc(h.Life, func() { _ = file.Close() })}
}

// Drop is part of Dropper.
func (s *socket) Drop() {
	s.spare()
	_ = s.file.Close()
}

func (s *socket) call(use func(fd int) error) netError {
	var err error
	if closed := s.raw.Control(func(fd uintptr) { err = use(int(fd)) }); closed != nil {
		return "invalid-state"
	}
	return netErrorOf(err)
}

func isReady(fd int, events int16) bool {
	for {
		if n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, 0); err != unix.EINTR {
			return n != 0
		}
	}
}

// event is for POLLIN or POLLOUT.
func (s *socket) event(events int16) <-chan struct{} {
	waiting, wait, ready := &s.readable, s.raw.Read, true
	if events == unix.POLLOUT {
		waiting, wait = &s.writable, s.raw.Write
	}
	if _ = s.raw.Control(func(fd uintptr) { ready = isReady(int(fd), events) }); ready {
		return past
	}
	if channel.IsClosed((*waiting).event()) {
		*waiting = begin(func() (Unit, error) { return Unit{}, wait(func(fd uintptr) bool { return isReady(int(fd), events) }) })
	}
	return (*waiting).done
}

func (s *socket) takes(a socketAddress) bool {
	return a.Case == s.family && !a.addrPort().Addr().Is4In6()
}

func (s *socket) startBind(_ *network, a socketAddress) netError {
	switch {
	case s.bound || s.binding:
		return "invalid-state"
	case !s.takes(a):
		return "invalid-argument"
	}
	err := s.call(func(fd int) error { return unix.Bind(fd, a.sockaddr()) })
	s.binding = err == ""
	return err
}

func (s *socket) finishBind() netError {
	if !s.binding {
		return "not-in-progress"
	}
	s.binding, s.bound = false, true
	return ""
}

func (s *socket) address(get func(int) (unix.Sockaddr, error)) (a socketAddress, failure netError) {
	if !s.bound {
		return a, "invalid-state"
	}
	failure = s.call(func(fd int) error {
		sockaddr, err := get(fd)
		a = socketAddressOf(sockaddr)
		return err
	})
	return a, failure
}

// option is a socket's, in WASI's units.
type option struct {
	level, name int
	// unit is what the kernel's 1 is, and highest the most that it takes.
	unit, highest uint64
}

func (s *socket) get(o option) (value uint64, failure netError) {
	failure = s.call(func(fd int) error {
		n, err := unix.GetsockoptInt(fd, o.level, o.name)
		// Linux reports twice the size of a buffer that it was given.
		if o.level == unix.SOL_SOCKET && o.name != unix.SO_KEEPALIVE {
			n /= 2
		}
		value = uint64(n) * o.unit
		return err
	})
	return value, failure
}

func (s *socket) set(o option, value uint64) netError {
	if value == 0 {
		return "invalid-argument"
	}
	return s.call(func(fd int) error {
		return unix.SetsockoptInt(fd, o.level, o.name, int(min(max(value/o.unit, 1), o.highest)))
	})
}

func (s *socket) hops() option {
	if s.family == ipv6 {
		return option{unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS, 1, math.MaxUint8}
	}
	return option{unix.IPPROTO_IP, unix.IP_TTL, 1, math.MaxUint8}
}

type anySocket interface{ base() *socket }

func (s *socket) base() *socket { return s }

// accessors are the two methods for an option.
func accessors[Socket anySocket, Number uint8 | uint32 | uint64](name string, of func(*socket) option) Interface {
	return Interface{
		name: func(s Socket) (Number, netError) {
			value, err := s.base().get(of(s.base()))
			return Number(value), err
		},
		"set-" + name: func(s Socket, value Number) netError { return s.base().set(of(s.base()), uint64(value)) },
	}
}

func always(o option) func(*socket) option { return func(*socket) option { return o } }

// socketMethods are those of both kinds.
func socketMethods[Socket anySocket](hopLimit string) Interface {
	return merge(Interface{
		"finish-bind":    func(s Socket) netError { return s.base().finishBind() },
		"local-address":  func(s Socket) (socketAddress, netError) { return s.base().address(unix.Getsockname) },
		"remote-address": func(s Socket) (socketAddress, netError) { return s.base().address(unix.Getpeername) },
		"address-family": func(s Socket) string { return s.base().family },
	},
		accessors[Socket, uint8](hopLimit, (*socket).hops),
		accessors[Socket, uint64]("receive-buffer-size", always(option{unix.SOL_SOCKET, unix.SO_RCVBUF, 1, math.MaxInt32})),
		accessors[Socket, uint64]("send-buffer-size", always(option{unix.SOL_SOCKET, unix.SO_SNDBUF, 1, math.MaxInt32})),
	)
}
