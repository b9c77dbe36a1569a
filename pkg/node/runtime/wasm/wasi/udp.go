//go:build linux

package wasi

import (
	"bytes"
	"cmp"
	"math"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/channel"
)

// batch is the most datagrams that one call moves.
const batch = 16

type udpSocket struct {
	*socket
	peer *socketAddress
}

// The two streams of a udpSocket.
type (
	receiver struct {
		of     *udpSocket
		buffer []byte
	}
	sender struct{ of *udpSocket }
)

func udpInterface() Interface {
	type s = *udpSocket
	return merge(methods("udp-socket", merge(socketMethods[s]("unicast-hop-limit"), Interface{
		"start-bind": func(u s, n *network, a socketAddress) netError { return u.startBind(n, a) },
		"stream":     s.stream, "subscribe": func(s) *pollable { return timer(0) },
	})), methods("incoming-datagram-stream", Interface{
		"receive": (*receiver).receive, "subscribe": func(r *receiver) *pollable { return r.of.subscribe(unix.POLLIN) },
	}), methods("outgoing-datagram-stream", Interface{
		"check-send": (*sender).room, "send": (*sender).send,
		"subscribe": func(s *sender) *pollable { return s.of.subscribe(unix.POLLOUT) },
	}))
}

func newUDPSocket(h *Host, family string) (*udpSocket, netError) {
	s, err := newSocket(h, family, unix.SOCK_DGRAM)
	return &udpSocket{socket: s}, err
}

func (u *udpSocket) subscribe(events int16) *pollable {
	return &pollable{event: func() <-chan struct{} { return u.event(events) }}
}

type datagramStreams struct {
	In  *receiver
	Out *sender
}

func (u *udpSocket) stream(peer *socketAddress) (datagramStreams, netError) {
	switch {
	case !u.bound:
		return datagramStreams{}, "invalid-state"
	case peer != nil && (!u.takes(*peer) || !peer.isPeer()):
		return datagramStreams{}, "invalid-argument"
	}
	err := u.call(func(fd int) error {
		if peer != nil {
			return unix.Connect(fd, peer.sockaddr())
		}
		if u.peer == nil {
			return nil
		}
		return disconnect(fd)
	})
	if err == "" {
		u.peer = peer
	}
	return datagramStreams{&receiver{of: u}, &sender{u}}, err
}

// disconnect keeps the local port, which Linux gives up if it has chosen it.
func disconnect(fd int) error {
	local, err := unix.Getsockname(fd)
	if err != nil {
		return err
	}
	nowhere := unix.RawSockaddr{Family: unix.AF_UNSPEC}
	if _, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(&nowhere)), unsafe.Sizeof(nowhere)); errno != 0 {
		return errno
	}
	_ = unix.Bind(fd, local) // it fails if the socket has kept its port
	return nil
}

type incomingDatagram struct {
	Data []byte
	From socketAddress
}

func (r *receiver) receive(most uint64) (all []incomingDatagram, failure netError) {
	if r.buffer == nil {
		r.buffer = make([]byte, math.MaxUint16)
	}
	for uint64(len(all)) < min(most, batch) && failure == "" {
		failure = r.of.call(func(fd int) error {
			n, from, err := unix.Recvfrom(fd, r.buffer, 0)
			if err == nil {
				all = append(all, incomingDatagram{bytes.Clone(r.buffer[:n]), socketAddressOf(from)})
			}
			return err
		})
	}
	if all != nil || failure == "would-block" {
		failure = ""
	}
	return all, failure
}

func (s *sender) room() (uint64, netError) {
	if channel.IsClosed(s.of.event(unix.POLLOUT)) {
		return batch, ""
	}
	return 0, ""
}

type outgoingDatagram struct {
	Data []byte
	To   *socketAddress
}

func (s *sender) send(all []outgoingDatagram) (sent uint64, failure netError) {
	for _, d := range all {
		to, peer := cmp.Or(d.To, s.of.peer), s.of.peer
		failure = "invalid-argument"
		if to != nil && s.of.takes(*to) && to.isPeer() && (peer == nil || *to == *peer) {
			failure = s.of.call(func(fd int) error { return unix.Sendto(fd, d.Data, 0, to.sockaddr()) })
		}
		if failure != "" {
			break
		}
		sent++
	}
	if sent > 0 || failure == "would-block" {
		failure = ""
	}
	return sent, failure
}
