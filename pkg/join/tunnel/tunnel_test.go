package tunnel

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/hashicorp/yamux"
)

func accept(t *testing.T) (*Tunnel, net.Conn) {
	server, agent := net.Pipe()
	tunnel, err := Accept(server)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tunnel.Close)
	return tunnel, agent
}

func TestAServerReachesOnlyWhatTheAgentAllows(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	text := strings.Repeat("more than a window ", 50_000)
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.WriteString(conn, text)
			_ = conn.Close()
		}
	}()
	tunnel, agent := accept(t)
	allowed := netip.MustParseAddrPort("192.0.2.1:80")
	go func() {
		_ = Serve(t.Context(), agent, func(target netip.AddrPort) (netip.AddrPort, error) {
			if target != allowed {
				return target, errors.New("not mine")
			}
			return netip.ParseAddrPort(listener.Addr().String())
		})
	}()
	if _, err := tunnel.Dial(t.Context(), netip.MustParseAddrPort("192.0.2.2:80")); err == nil || !strings.Contains(err.Error(), "not mine") {
		t.Errorf("a refused address gives %v", err)
	}
	conn, err := tunnel.Dial(t.Context(), allowed)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(conn); err != nil || string(got) != text {
		t.Errorf("got %d of %d bytes: %v", len(got), len(text), err)
	}
}

func TestAnAgentIsNotTrusted(t *testing.T) {
	tunnel, conn := accept(t)
	agent, err := yamux.Client(conn, config())
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		if stream, err := agent.Accept(); err == nil {
			_, _ = io.WriteString(stream, strings.Repeat("x", 10*longestLine))
		}
	}()
	if _, err := tunnel.Dial(t.Context(), netip.MustParseAddrPort("192.0.2.1:80")); err == nil || !strings.Contains(err.Error(), "too long") {
		t.Errorf("an endless answer gives %v", err)
	}
	_, _ = agent.Open() // which may already find the tunnel closed
	<-tunnel.Done()
}
