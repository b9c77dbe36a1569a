package server

import (
	"errors"
	"net"
	"sync"
)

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
