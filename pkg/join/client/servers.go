package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/util/connrotation"

	"github.com/lite/lite/pkg/channel"
)

const (
	dialTimeout      = 5 * time.Second
	handshakeTimeout = 10 * time.Second
	// A server that has lost power is noticed after twice this, well before a Node counts as lost.
	pingAfter = 10 * time.Second
)

// servers keeps to one server for as long as it works, and then takes the next.
type servers struct {
	given  []string
	dialer *connrotation.Dialer
	// changed is signalled when there are others.
	changed chan struct{}

	mu      sync.Mutex
	learned []string
	current string
	source  netip.Addr // this end of the last connection
}

func newServers(given, learned []string) *servers {
	return &servers{
		given: given, learned: learned, changed: make(chan struct{}, 1),
		dialer: connrotation.NewDialer((&net.Dialer{Timeout: dialTimeout}).DialContext),
	}
}

// inTurn lists them, starting with the current one.
func (s *servers) inTurn() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []string
	for _, server := range slices.Concat(s.given, s.learned) {
		if !slices.Contains(all, server) {
			all = append(all, server)
		}
	}
	first := max(0, slices.Index(all, s.current))
	return slices.Concat(all[first:], all[:first])
}

func (s *servers) use(server string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = server
}

// learn reports whether the list is news.
func (s *servers) learn(learned []string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	same := slices.Equal(s.learned, learned)
	s.learned = learned
	if !same {
		channel.Signal(s.changed)
	}
	return !same
}

func (s *servers) published() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.learned
}

func (s *servers) lastSource() netip.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.source
}

// dial returns the first connection that prepare accepts.
func (s *servers) dial(ctx context.Context, prepare func(net.Conn) (net.Conn, error)) (net.Conn, error) {
	var failures error
	for _, server := range s.inTurn() {
		raw, err := s.dialer.DialContext(ctx, "tcp", server)
		if err == nil {
			var conn net.Conn
			conn, err = prepare(raw)
			if err == nil {
				s.mu.Lock()
				s.current, s.source = server, addrOf(raw.LocalAddr())
				s.mu.Unlock()
				return conn, nil
			}
			_ = raw.Close()
			err = fmt.Errorf("%s: %w", server, err)
		}
		if failures != nil {
			err = fmt.Errorf("%w; %w", failures, err)
		}
		failures = err
	}
	return nil, failures
}

// transport ignores the host of a request. It asks for the TLS settings at each connection.
func (s *servers) transport(settings func() (*tls.Config, error)) *http.Transport {
	return &http.Transport{
		ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 8,
		HTTP2: &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingAfter},
		DialTLSContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			config, err := settings()
			if err != nil {
				return nil, err
			}
			config.NextProtos = []string{"h2", "http/1.1"}
			return s.dial(ctx, func(raw net.Conn) (net.Conn, error) {
				ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
				defer cancel()
				conn := tls.Client(raw, config)
				return conn, conn.HandshakeContext(ctx)
			})
		},
	}
}

// FailOver ends every connection, and has the next server tried first.
func (m *Member) FailOver() {
	all := m.servers.inTurn()
	m.servers.use(all[1%len(all)])
	m.servers.dialer.CloseAll()
}

// Servers lists those that the agent knows, starting with the one in use.
func (m *Member) Servers() []string { return m.servers.inTurn() }

// Relay passes the listener's connections to a server as they are, until ctx ends.
func (m *Member) Relay(ctx context.Context, listener net.Listener) error {
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		client, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			time.Sleep(time.Second) // for files to be closed
			continue
		}
		go func() {
			defer func() { _ = client.Close() }()
			server, err := m.servers.dial(ctx, func(raw net.Conn) (net.Conn, error) { return raw, nil })
			if err != nil {
				return
			}
			go func() {
				_, _ = io.Copy(server, client)
				_ = server.Close()
			}()
			_, _ = io.Copy(client, server)
		}()
	}
}
