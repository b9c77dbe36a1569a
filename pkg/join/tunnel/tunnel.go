// Package tunnel carries a server's connections to an agent's kubelet and pods, inside one that the agent has opened.
//
// The agent upgrades an authenticated request to yamux. On each stream, the server sends a line with an address, and the
// agent answers with a line that is empty or says why it could not connect.
package tunnel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/hashicorp/yamux"
)

// The headers of the upgrade.
const (
	Protocol = "lite-tunnel"
	// SourceHeader is the agent's own address on this connection. If the server sees another, NAT or a proxy is between them.
	SourceHeader = "Lite-Source"
	// ServerHeader names the server's process in an answer. In a request, it lists those that should answer 409 instead.
	ServerHeader = "Lite-Server"
)

const (
	dialTimeout = 10 * time.Second
	longestLine = 512
)

func config() *yamux.Config {
	c := yamux.DefaultConfig()
	// Pings also keep a router from forgetting the connection. On a slow link, they queue behind the streams.
	c.KeepAliveInterval, c.ConnectionWriteTimeout, c.StreamOpenTimeout = 20*time.Second, 30*time.Second, 30*time.Second
	c.LogOutput = io.Discard
	return c
}

// Tunnel is a server's end.
type Tunnel struct{ session *yamux.Session }

// Accept takes over the connection.
func Accept(conn io.ReadWriteCloser) (*Tunnel, error) {
	c := config()
	c.StreamCloseTimeout = dialTimeout // for an agent that does not close its end of a stream
	session, err := yamux.Server(conn, c)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	go func() {
		// An agent opens no streams.
		_, _ = session.AcceptStream()
		_ = session.Close()
	}()
	return &Tunnel{session}, nil
}

// Close ends every stream.
func (t *Tunnel) Close() { _ = t.session.Close() }

// Answers waits for a ping, which ends the tunnel if the agent has gone.
func (t *Tunnel) Answers() bool {
	_, err := t.session.Ping()
	if err != nil {
		t.Close()
	}
	return err == nil
}

// Done is closed once the tunnel has ended.
func (t *Tunnel) Done() <-chan struct{} { return t.session.CloseChan() }

// Dial has the agent connect to an address over TCP.
func (t *Tunnel) Dial(ctx context.Context, target netip.AddrPort) (net.Conn, error) {
	opened, err := t.session.OpenStream()
	if err != nil {
		return nil, err
	}
	conn := stream{opened}
	ctx, cancel := context.WithTimeout(ctx, 2*dialTimeout)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	var refusal string
	_, err = fmt.Fprintln(conn, target)
	if err == nil {
		refusal, err = readLine(conn)
	}
	if !keep() {
		return nil, ctx.Err()
	}
	if err != nil || refusal != "" {
		_ = conn.Close()
		return nil, cmp.Or(err, fmt.Errorf("the agent says %q", refusal))
	}
	return conn, nil
}

// stream also ends a pending read when it is closed, as a socket does.
type stream struct{ *yamux.Stream }

func (s stream) Close() error { return errors.Join(s.SetReadDeadline(time.Now()), s.Stream.Close()) }

// Serve is an agent's end, and returns when the connection ends. resolve gives the address to dial, or refuses the target.
func Serve(ctx context.Context, conn io.ReadWriteCloser, resolve func(netip.AddrPort) (netip.AddrPort, error)) error {
	session, err := yamux.Client(conn, config())
	if err != nil {
		return errors.Join(err, conn.Close())
	}
	defer func() { _ = session.Close() }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		opened, err := session.AcceptStreamWithContext(ctx)
		if err != nil {
			return err
		}
		go connect(ctx, opened, resolve)
	}
}

func connect(ctx context.Context, server net.Conn, resolve func(netip.AddrPort) (netip.AddrPort, error)) {
	defer func() { _ = server.Close() }()
	line, _ := readLine(server) // then it does not parse
	target, err := netip.ParseAddrPort(line)
	if err == nil {
		target, err = resolve(target)
	}
	var backend net.Conn
	if err == nil {
		backend, err = (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", target.String())
	}
	if err != nil {
		_, _ = fmt.Fprintln(server, err)
		return
	}
	defer func() { _ = backend.Close() }()
	if _, err := fmt.Fprintln(server); err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(backend, server)
		_ = backend.Close()
	}()
	_, _ = io.Copy(server, backend)
}

// readLine takes no byte beyond it.
func readLine(r io.Reader) (string, error) {
	var line strings.Builder
	for next := make([]byte, 1); line.Len() < longestLine; line.WriteByte(next[0]) {
		if _, err := io.ReadFull(r, next); err != nil || next[0] == '\n' {
			return line.String(), err
		}
	}
	return "", errors.New("the line is too long")
}
