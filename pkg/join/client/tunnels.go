package client

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/pkg/join/tunnel"
)

const (
	firstRetry = 250 * time.Millisecond
	// lastRetry is the longest pause while there is no tunnel at all, and lastSearch that for a further server.
	lastRetry, lastSearch = 5 * time.Second, time.Minute
)

// Tunnels keeps one open to every server, as each reaches the node by itself.
type Tunnels struct {
	member  *Member
	resolve func(netip.AddrPort) (netip.AddrPort, error)
	changed chan struct{}

	mu       sync.Mutex
	open     map[tunnelKey]netip.Addr // the address that it leads to
	opening  map[string]bool
	failures map[string]error // of the last try at each of the servers' addresses
	listener func()
}

// tunnelKey has both, as the address may be a load balancer's.
type tunnelKey struct{ address, server string }

// Tunnels returns those of the node. resolve gives the address to dial for one that a server asks for, or refuses it.
func (m *Member) Tunnels(resolve func(netip.AddrPort) (netip.AddrPort, error)) *Tunnels {
	return &Tunnels{
		member: m, resolve: resolve, changed: m.servers.changed,
		open: map[tunnelKey]netip.Addr{}, opening: map[string]bool{}, failures: map[string]error{},
	}
}

// Run works until ctx ends.
func (t *Tunnels) Run(ctx context.Context) error {
	for {
		t.mu.Lock()
		for _, address := range t.member.Servers() {
			if !t.opening[address] && t.wants(address) {
				t.opening[address] = true
				go t.search(ctx, address)
			}
		}
		t.mu.Unlock()
		if channel.Await(ctx, t.changed) != nil {
			return nil
		}
	}
}

// wants reports whether an address has no tunnel, or is a given one behind which further servers may be. It needs mu.
func (t *Tunnels) wants(address string) bool {
	servers, has := map[string]bool{}, false
	for key := range t.open {
		servers[key.server], has = true, has || key.address == address
	}
	return slices.Contains(t.member.Servers(), address) &&
		(!has || slices.Contains(t.member.servers.given, address) && len(servers) < len(t.member.servers.published()))
}

// search opens tunnels by one address for as long as any is wanted.
func (t *Tunnels) search(ctx context.Context, address string) {
	for pause, waited := time.Duration(0), time.Duration(0); ; waited += pause {
		t.mu.Lock()
		wanted, alone := t.wants(address), len(t.open) == 0
		t.opening[address] = wanted
		t.mu.Unlock()
		if !wanted || ctx.Err() != nil {
			return
		}
		if alone || pause < lastRetry || waited >= lastSearch {
			err := t.connect(ctx, address)
			t.mu.Lock()
			t.failures[address], waited = err, 0
			t.mu.Unlock()
		}
		pause = min(max(2*pause, firstRetry), lastRetry)
		channel.Sleep(ctx, pause)
	}
}

func (t *Tunnels) connect(ctx context.Context, address string) error {
	config, err := t.member.certified()
	if err != nil {
		return err
	}
	// With this dialer, the tunnel also ends when the node's other connections are given up.
	raw, err := t.member.servers.dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	conn, server, err := t.upgrade(tls.Client(raw, config), address)
	if conn == nil {
		_ = raw.Close()
		return err
	}
	key := tunnelKey{address, server}
	t.change(func() { t.open[key] = addrOf(raw.RemoteAddr()) })
	go func() {
		err := tunnel.Serve(ctx, conn, t.resolve)
		t.member.Log.Debug("a tunnel has ended", "server", address, "err", err)
		t.change(func() { delete(t.open, key) })
	}()
	return nil
}

// upgrade returns neither a connection nor an error if that server has a tunnel by this address already.
func (t *Tunnels) upgrade(conn net.Conn, address string) (upgraded io.ReadWriteCloser, server string, err error) {
	request, err := http.NewRequest(http.MethodPost, t.member.url()+join.TunnelPath, nil)
	if err != nil {
		return nil, "", err
	}
	request.Header = http.Header{
		"Connection": {"Upgrade"}, "Upgrade": {tunnel.Protocol}, tunnel.SourceHeader: {addrOf(conn.LocalAddr()).String()},
	}
	t.mu.Lock()
	for key := range t.open {
		if key.address == address {
			request.Header.Add(tunnel.ServerHeader, key.server)
		}
	}
	t.mu.Unlock()
	defer time.AfterFunc(callTimeout, func() { _ = conn.Close() }).Stop()
	if err := request.Write(conn); err != nil {
		return nil, "", err
	}
	buffered := bufio.NewReader(conn)
	response, err := http.ReadResponse(buffered, request)
	switch {
	case err != nil || response.StatusCode == http.StatusConflict:
		return nil, "", err
	case response.StatusCode != http.StatusSwitchingProtocols:
		return nil, "", fmt.Errorf("it answers %s", response.Status)
	}
	return struct {
		io.Reader
		io.WriteCloser
	}{buffered, conn}, response.Header.Get(tunnel.ServerHeader), nil
}

func (t *Tunnels) change(edit func()) {
	t.mu.Lock()
	edit()
	listener := t.listener
	t.mu.Unlock()
	channel.Signal(t.changed)
	if listener != nil {
		listener()
	}
}

// OnChange has f called when a tunnel has opened or ended. It must not block.
func (t *Tunnels) OnChange(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.listener = f
}

// Reached lists the addresses at which servers answer. They need not be those that the servers know themselves by.
func (t *Tunnels) Reached() []netip.Addr {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Compact(slices.SortedFunc(maps.Values(t.open), netip.Addr.Compare))
}

// Warnings says what does not work although a server answers.
func (t *Tunnels) Warnings() (warnings []string) {
	t.member.mu.Lock()
	unreachable := t.member.unreachable != nil || t.member.unknown
	t.member.mu.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	server, published := t.member.Servers()[0], t.member.servers.published()
	switch {
	case unreachable:
	case len(t.open) == 0 && t.failures[server] != nil:
		return []string{fmt.Sprintf("there is no tunnel to %s, so logs, exec and webhooks need it to reach this host directly: %v",
			server, t.failures[server])}
	case len(t.open) > 0 && len(published) > 0 && !slices.ContainsFunc(published, func(a string) bool { return t.failures[a] == nil }):
		return []string{fmt.Sprintf("pods on this node cannot reach the API, as the cluster publishes it at %s, "+
			"which does not answer here: give the servers an --advertise-address that does", strings.Join(published, ", "))}
	}
	return nil
}

func addrOf(address net.Addr) netip.Addr { return address.(*net.TCPAddr).AddrPort().Addr().Unmap() }
