//go:build linux

package ingress

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/wellknown"
)

// These keep strangers from taking the memory that the API server lives in. docs/ingress.md states them.
const (
	headerTimeout  = 10 * time.Second
	maxHeaderBytes = 32 << 10
	// stallTimeout is for a client that stops sending a body, or a peer that stops taking what it is sent.
	stallTimeout = time.Minute
	idleTimeout  = 75 * time.Second

	maxConnections, maxConnectionsEach = 1024, 256
	maxRequests                        = 1024
	maxStreams                         = 100
	receiveBuffer                      = 256 << 10

	dialTimeout = 1500 * time.Millisecond
)

type socketOption struct{ level, name, value int }

var stallOption = socketOption{unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(stallTimeout / time.Millisecond)}

func withOptions(options ...socketOption) func(_, _ string, c syscall.RawConn) error {
	return func(_, _ string, c syscall.RawConn) (err error) {
		failure := c.Control(func(fd uintptr) {
			for _, o := range options {
				err = errors.Join(err, unix.SetsockoptInt(int(fd), o.level, o.name, o.value))
			}
		})
		return errors.Join(failure, err)
	}
}

// dialPod marks its connections, so that NetworkPolicy applies to them.
var dialPod = (&net.Dialer{
	Timeout: dialTimeout, Control: withOptions(stallOption, socketOption{unix.SOL_SOCKET, unix.SO_MARK, wellknown.IngressMark}),
}).DialContext

func listen(ctx context.Context, address netip.AddrPort, clients *clientCount) (net.Listener, error) {
	// With node-ip, the host may not have the address yet.
	config := net.ListenConfig{Control: withOptions(stallOption, socketOption{unix.IPPROTO_IP, unix.IP_FREEBIND, 1})}
	config.SetMultipathTCP(false) // which lacks the first option
	listener, err := config.Listen(ctx, "tcp", address.String())
	if err != nil {
		return nil, err
	}
	return limitedListener{listener.(*net.TCPListener), clients}, nil
}

// clientCount has the open connections of each client.
type clientCount struct {
	mu   sync.Mutex
	each map[netip.Prefix]int
	all  int
}

// admit returns nil if there is no room. A host on IPv6 has a whole /64 to choose from.
func (c *clientCount) admit(address netip.Addr) (release func()) {
	client, _ := address.Unmap().Prefix(min(address.Unmap().BitLen(), 64))
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.all >= maxConnections || c.each[client] >= maxConnectionsEach {
		return nil
	}
	if c.each == nil {
		c.each = map[netip.Prefix]int{}
	}
	c.all++
	c.each[client]++
	return sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.all--
		c.each[client]--
		if c.each[client] == 0 {
			delete(c.each, client)
		}
	})
}

type limitedListener struct {
	*net.TCPListener
	clients *clientCount
}

func (l limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		if release := l.clients.admit(conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()); release != nil {
			return &countedConn{conn, release}, nil
		}
		_ = conn.Close()
	}
}

type countedConn struct {
	*net.TCPConn
	release func()
}

func (c *countedConn) Close() error {
	c.release()
	return c.TCPConn.Close()
}

// watchedBody fails once its client has sent nothing for too long.
type watchedBody struct {
	io.ReadCloser
	patience time.Duration

	// The transport may read on after the handler has returned, when the connection is another request's.
	mu     sync.Mutex
	client *http.ResponseController
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.setDeadline(time.Now().Add(b.patience))
	n, err := b.ReadCloser.Read(p)
	if err == nil || err == io.EOF {
		b.setDeadline(time.Time{})
	}
	return n, err
}

func (b *watchedBody) setDeadline(deadline time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.client != nil {
		_ = b.client.SetReadDeadline(deadline) // it fails only on a connection that has closed
	}
}

// end also bounds the server's own reading of what is left of the body.
func (b *watchedBody) end() {
	b.setDeadline(time.Now().Add(b.patience))
	b.mu.Lock()
	defer b.mu.Unlock()
	b.client = nil
}
