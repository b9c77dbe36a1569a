package server

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"syscall"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/lifecycle"
)

// listener is the process's port.
type listener struct {
	net.Listener
	port uint16
	// url is how this host reaches it.
	url string
}

// listen also takes the port on the address at which pods find the API, if there is one.
func listen(m *lifecycle.Manager, cfg config.Config, forPods netip.Addr) (l listener, err error) {
	m.Begin("listener")
	bind, port := cfg.BindAddress, uint16(cfg.HTTPSListenPort)
	l.Listener, err = net.Listen("tcp", netip.AddrPortFrom(bind, port).String())
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return l, fmt.Errorf("port %d is in use on %s: stop the other server or pass --https-listen-port", port, bind)
	case errors.Is(err, syscall.EACCES):
		return l, fmt.Errorf("this user may not listen on port %d: pass an --https-listen-port above 1023", port)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return l, fmt.Errorf("%s is not an address of this host: pass another --bind-address, or 0.0.0.0 for all of them", bind)
	case err != nil:
		return l, fmt.Errorf("%w: check --bind-address and --https-listen-port", err)
	}
	l.port = uint16(l.Addr().(*net.TCPAddr).Port)
	if forPods.IsValid() && !bind.IsUnspecified() && bind != forPods {
		second, err := net.Listen("tcp", netip.AddrPortFrom(forPods, l.port).String())
		if err != nil {
			return l, fmt.Errorf("listening for pods: %w: pass another --https-listen-port", err)
		}
		l.Listener = both(l.Listener, second)
	}
	host := bind
	if bind.IsUnspecified() {
		host = netip.MustParseAddr("127.0.0.1") // Go's wildcard listeners take both families
	}
	l.url = "https://" + netip.AddrPortFrom(host, l.port).String()
	return l, nil
}

// listeners accepts from two, since upstream serves on just one. Its address is the first's.
type listeners struct {
	net.Listener
	second   net.Listener
	accepted chan accepted
	closed   chan struct{}
	close    sync.Once
}

type accepted struct {
	conn net.Conn
	err  error
}

func both(first, second net.Listener) net.Listener {
	l := &listeners{Listener: first, second: second, accepted: make(chan accepted), closed: make(chan struct{})}
	go l.relay(first)
	go l.relay(second)
	return l
}

func (l *listeners) relay(from net.Listener) {
	for {
		conn, err := from.Accept()
		select {
		case l.accepted <- accepted{conn, err}:
		case <-l.closed:
			if err == nil {
				_ = conn.Close()
			}
			return
		}
	}
}

func (l *listeners) Accept() (net.Conn, error) {
	select {
	case a := <-l.accepted:
		return a.conn, a.err
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listeners) Close() error {
	l.close.Do(func() { close(l.closed) })
	return errors.Join(l.Listener.Close(), l.second.Close())
}
