package server

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/pkg/join/tunnel"
	"github.com/lite/lite/pkg/nodes"
)

func TestAnAgentDrawsOnlyItsOwnTraffic(t *testing.T) {
	const key = "0123456789abcdef0123456789abcdef"
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	host := netip.MustParseAddrPort(listener.Addr().String())
	// The agent claims the address of that host. The pods' range is on loopback too, so that no dial leaves this machine.
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: "far", Labels: map[string]string{nodes.Label: join.NodeID(key)},
			Annotations: map[string]string{join.KeyAnnotation: key, nodes.PublicAnnotation: "192.0.2.1"},
		},
		Spec: corev1.NodeSpec{PodCIDR: "127.42.1.0/24"}, Status: corev1.NodeStatus{Addresses: nodes.Addresses("far", host.Addr())},
	}
	store := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	near, far := net.Pipe()
	accepted, err := tunnel.Accept(near)
	if err := errors.Join(err, store.Add(node)); err != nil {
		t.Fatal(err)
	}
	defer accepted.Close()
	go func() {
		_ = tunnel.Serve(t.Context(), far, func(a netip.AddrPort) (netip.AddrPort, error) { return a, errors.New("asked the agent") })
	}()
	open := &openTunnel{Tunnel: accepted, key: key, remote: nodes.PublicAddressOf(node), translated: true}
	tunnels := &Tunnels{
		pods: netip.MustParsePrefix("127.42.0.0/16"), cached: listers.NewNodeLister(store), open: map[string][]*openTunnel{"far": {open}},
	}
	check := func(address netip.Addr, want string) {
		t.Helper()
		got := "connected"
		if conn, err := tunnels.Dial(context.Background(), "tcp", netip.AddrPortFrom(address, host.Port()).String()); err != nil {
			got = err.Error()
		} else {
			_ = conn.Close()
		}
		if !strings.Contains(got, want) {
			t.Errorf("dialing %s: got %q, want %q", address, got, want)
		}
	}
	check(netip.MustParseAddr("127.42.1.5"), "asked the agent")
	check(nodes.TunnelAddress(join.NodeID(key)), "asked the agent")
	check(host.Addr(), "connected")
	open.remote = host.Addr()
	check(host.Addr(), "asked the agent")
	open.key = "that of a Node which was deleted"
	check(netip.MustParseAddr("127.42.1.5"), "has no tunnel")
}
