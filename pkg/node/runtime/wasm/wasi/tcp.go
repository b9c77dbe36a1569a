//go:build linux

package wasi

import (
	"cmp"
	"math"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/channel"
)

type tcpState int

const (
	tcpFresh tcpState = iota
	tcpStartingToListen
	tcpListening
	tcpConnecting
	tcpConnected
	tcpClosed
)

type tcpSocket struct {
	*socket
	state   tcpState
	backlog int
	// refused is how a connection has failed at once.
	refused netError
	out     *outputStream
}

func tcpInterface() Interface {
	type s = *tcpSocket
	seconds := func(name int) func(*socket) option {
		return always(option{unix.IPPROTO_TCP, name, uint64(time.Second), math.MaxInt16})
	}
	return methods("tcp-socket", merge(Interface{
		"start-bind": s.startBind, "start-connect": s.startConnect, "finish-connect": s.finishConnect, "start-listen": s.startListen,
		"finish-listen": s.finishListen, "accept": s.accept, "shutdown": s.shutdown, "set-listen-backlog-size": s.setBacklog,
		"is-listening":       func(t s) bool { return t.state == tcpListening },
		"subscribe":          func(t s) *pollable { return &pollable{event: t.event} },
		"keep-alive-enabled": s.keepsAlive, "set-keep-alive-enabled": s.setKeepAlive,
	},
		socketMethods[s]("hop-limit"),
		accessors[s, uint64]("keep-alive-idle-time", seconds(unix.TCP_KEEPIDLE)),
		accessors[s, uint64]("keep-alive-interval", seconds(unix.TCP_KEEPINTVL)),
		accessors[s, uint32]("keep-alive-count", always(option{unix.IPPROTO_TCP, unix.TCP_KEEPCNT, 1, math.MaxInt8})),
	))
}

func newTCPSocket(h *Host, family string) (*tcpSocket, netError) {
	s, err := newSocket(h, family, unix.SOCK_STREAM)
	return &tcpSocket{socket: s, backlog: 128}, err
}

func (t *tcpSocket) event() <-chan struct{} {
	switch t.state {
	case tcpListening:
		return t.socket.event(unix.POLLIN)
	case tcpConnecting:
		return t.socket.event(unix.POLLOUT)
	}
	return past
}

func (t *tcpSocket) startBind(n *network, a socketAddress) netError {
	switch {
	case t.state != tcpFresh:
		return "invalid-state"
	case a.addrPort().Addr().IsMulticast():
		return "invalid-argument"
	}
	// WASI has no such option, and a server must get its port back after a restart.
	t.call(func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) })
	return t.socket.startBind(n, a)
}

func (t *tcpSocket) startConnect(_ *network, a socketAddress) netError {
	switch {
	case t.state != tcpFresh || t.binding:
		return "invalid-state"
	case !t.takes(a) || !a.isPeer() || a.addrPort().Addr().IsMulticast():
		return "invalid-argument"
	}
	t.state, t.refused = tcpConnecting, t.call(func(fd int) error {
		if err := unix.Connect(fd, a.sockaddr()); err != unix.EINPROGRESS && err != unix.EINTR {
			return err
		}
		return nil
	})
	return ""
}

type connection struct {
	In  *inputStream
	Out *outputStream
}

func (t *tcpSocket) finishConnect() (connection, netError) {
	switch {
	case t.state != tcpConnecting:
		return connection{}, "not-in-progress"
	case !channel.IsClosed(t.event()):
		return connection{}, "would-block"
	}
	if err := cmp.Or(t.refused, t.call(func(fd int) error {
		errno, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR)
		if errno != 0 {
			return unix.Errno(errno)
		}
		return err
	})); err != "" {
		t.state = tcpClosed
		return connection{}, err
	}
	return t.connect(), ""
}

func (t *tcpSocket) connect() connection {
	t.state, t.bound = tcpConnected, true
	t.out = &outputStream{host: t.host, to: t.file}
	// WASI has no such option either, and small messages are what a device sends.
	t.call(func(fd int) error { return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) })
	return connection{&inputStream{host: t.host, from: t.file}, t.out}
}

func (t *tcpSocket) startListen() netError {
	if t.state != tcpFresh || !t.bound {
		return "invalid-state"
	}
	err := t.call(func(fd int) error { return unix.Listen(fd, t.backlog) })
	if err == "" {
		t.state = tcpStartingToListen
	}
	return err
}

func (t *tcpSocket) finishListen() netError {
	if t.state != tcpStartingToListen {
		return "not-in-progress"
	}
	t.state = tcpListening
	return ""
}

func (t *tcpSocket) setBacklog(size uint64) netError {
	switch {
	case size == 0:
		return "invalid-argument"
	case t.state > tcpListening:
		return "invalid-state"
	}
	t.backlog = int(min(size, math.MaxInt32))
	if t.state == tcpFresh {
		return ""
	}
	return t.call(func(fd int) error { return unix.Listen(fd, t.backlog) })
}

type accepted struct {
	Socket *tcpSocket
	In     *inputStream
	Out    *outputStream
}

func (t *tcpSocket) accept() (a accepted, failure netError) {
	if t.state != tcpListening {
		return a, "invalid-state"
	}
	failure = t.call(func(listener int) error {
		fd, _, err := unix.Accept4(listener, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
		if err == nil {
			peer := &tcpSocket{socket: adopt(t.host, t.family, fd)}
			streams := peer.connect()
			a = accepted{peer, streams.In, streams.Out}
		}
		return err
	})
	return a, failure
}

// shutdown lets what has been written go out first.
func (t *tcpSocket) shutdown(side string) (failure netError) {
	if t.state != tcpConnected {
		return "invalid-state"
	}
	if side != "send" {
		t.call(func(fd int) error { return unix.Shutdown(fd, unix.SHUT_RD) })
	}
	if side != "receive" {
		t.out.afterWriting(func() { t.call(func(fd int) error { return unix.Shutdown(fd, unix.SHUT_WR) }) })
	}
	return ""
}

// Drop is part of Dropper.
func (t *tcpSocket) Drop() { t.out.afterWriting(t.socket.Drop) }

func (t *tcpSocket) keepsAlive() (bool, netError) {
	value, err := t.get(option{unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1, 1})
	return value != 0, err
}

func (t *tcpSocket) setKeepAlive(enabled bool) netError {
	value := 0
	if enabled {
		value = 1
	}
	return t.call(func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, value) })
}
