//go:build linux

package overlay

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/conn"
	"golang.zx2c4.com/wireguard/device"
	"golang.zx2c4.com/wireguard/tun"

	"github.com/lite/lite/pkg/hostfs"
)

// controlDir is where wgctrl and the wg command look for a WireGuard that is not the kernel's.
const controlDir = "/var/run/wireguard"

// startUserspace runs wireguard-go on a link that lasts until stop is called.
//
// That holds each packet in 64 KiB. Its own link and socket read 128 at a time, and queue a thousand such reads, which is more
// memory than a small device has. Those here read one at a time, and leave the queueing to the kernel.
func startUserspace(name string) (stop func(), err error) {
	socket := filepath.Join(controlDir, name+".sock")
	if err := errors.Join(os.MkdirAll(controlDir, 0o700), hostfs.Remove(socket)); err != nil {
		return nil, err
	}
	control, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	var file *os.File
	err = os.Chmod(socket, 0o600)
	if err == nil {
		file, err = openTUN(name)
	}
	if err != nil {
		return nil, errors.Join(err, control.Close())
	}
	outward, inward := make(window, windowSize), make(window, windowSize)
	wg := device.NewDevice(&tunLink{file, name, make(chan tun.Event), outward, inward}, &udpSocket{outward: outward, inward: inward},
		device.NewLogger(device.LogLevelSilent, ""))
	stop = func() {
		_ = control.Close()
		wg.Close()
	}
	if err := wg.Up(); err != nil {
		stop()
		return nil, err
	}
	go func() {
		for {
			client, err := control.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				time.Sleep(time.Second) // for files to be closed
				continue
			}
			go wg.IpcHandle(client)
		}
	}()
	return stop, nil
}

func openTUN(name string) (*os.File, error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return nil, err
	}
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: "/dev/net/tun", Err: err}
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), name), nil
}

const (
	windowSize = 64
	// lostAfter is when a full window that stands still is taken to hold packets that wireguard-go has dropped.
	lostAfter = 10 * time.Millisecond
)

// window bounds the packets that are on their way through wireguard-go in one direction.
type window chan struct{}

func (w window) enter() {
	select {
	case w <- struct{}{}:
		return
	default:
	}
	select {
	case w <- struct{}{}:
	case <-time.After(lostAfter):
		for range windowSize {
			w.leave()
		}
	}
}

func (w window) leave() {
	select {
	case <-w:
	default:
	}
}

// tunLink is a tun.Device.
type tunLink struct {
	file            *os.File
	name            string
	events          chan tun.Event
	outward, inward window
}

func (l *tunLink) File() *os.File           { return l.file }
func (l *tunLink) Name() (string, error)    { return l.name, nil }
func (l *tunLink) Events() <-chan tun.Event { return l.events }
func (l *tunLink) BatchSize() int           { return 1 }

// MTU serves only to limit the padding, of up to 15 bytes, for which the link's leaves room.
func (l *tunLink) MTU() (int, error) { return 1500 - overhead, nil }

func (l *tunLink) Read(packets [][]byte, sizes []int, offset int) (n int, err error) {
	l.outward.enter()
	sizes[0], err = l.file.Read(packets[0][offset:])
	if err != nil {
		return 0, err
	}
	return 1, nil
}

func (l *tunLink) Write(packets [][]byte, offset int) (n int, err error) {
	for _, packet := range packets {
		l.inward.leave()
		if _, err := l.file.Write(packet[offset:]); err != nil {
			return n, err
		}
		n++
	}
	return n, nil
}

func (l *tunLink) Close() error {
	close(l.events)
	return l.file.Close()
}

// udpSocket is a conn.Bind.
type udpSocket struct {
	open            atomic.Pointer[net.UDPConn]
	outward, inward window
}

func (s *udpSocket) SetMark(uint32) error { return nil }
func (s *udpSocket) BatchSize() int       { return 1 }

func (s *udpSocket) ParseEndpoint(text string) (conn.Endpoint, error) {
	endpoint, err := netip.ParseAddrPort(text)
	return &conn.StdNetEndpoint{AddrPort: endpoint}, err
}

func (s *udpSocket) Open(port uint16) ([]conn.ReceiveFunc, uint16, error) {
	socket, err := net.ListenUDP("udp", &net.UDPAddr{Port: int(port)})
	if err != nil {
		return nil, 0, err
	}
	_ = socket.SetReadBuffer(1 << 20) // the kernel grants what it allows
	s.open.Store(socket)
	return []conn.ReceiveFunc{func(packets [][]byte, sizes []int, from []conn.Endpoint) (int, error) {
		s.inward.enter()
		size, sender, err := socket.ReadFromUDPAddrPort(packets[0])
		if err != nil {
			return 0, err
		}
		sizes[0], from[0] = size, &conn.StdNetEndpoint{AddrPort: netip.AddrPortFrom(sender.Addr().Unmap(), sender.Port())}
		return 1, nil
	}}, uint16(socket.LocalAddr().(*net.UDPAddr).Port), nil
}

func (s *udpSocket) Send(packets [][]byte, to conn.Endpoint) (err error) {
	socket := s.open.Load()
	if socket == nil {
		return net.ErrClosed
	}
	for _, packet := range packets {
		s.outward.leave()
		_, failure := socket.WriteToUDPAddrPort(packet, to.(*conn.StdNetEndpoint).AddrPort)
		err = errors.Join(err, failure)
	}
	return err
}

func (s *udpSocket) Close() error {
	if socket := s.open.Swap(nil); socket != nil {
		return socket.Close()
	}
	return nil
}
