package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/pkg/join/tunnel"
	"github.com/lite/lite/pkg/nodes"
)

const (
	// mostTunnels allows an agent one for each name of this server's, and some that have died unnoticed.
	mostTunnels = 4
	// directPatience is how long a direct connection gets when the tunnel is the likelier way.
	directPatience = time.Second
	// natPatience lets an agent that is connecting through a load balancer also connect directly.
	natPatience = 2 * time.Second
)

// Tunnels holds those that agents have opened to this server, and dials through them.
type Tunnels struct {
	lifetime context.Context
	id       string
	// pods is the zero value if another CNI picks the pods' addresses, which then do not tell their node.
	pods   netip.Prefix
	cached listers.NodeLister
	client typed.NodeInterface
	log    *slog.Logger

	mu   sync.Mutex
	open map[string][]*openTunnel // by node, the newest last
}

type openTunnel struct {
	*tunnel.Tunnel
	key        string
	remote     netip.Addr
	translated bool
}

// NewTunnels ends them all with ctx, and each with its Node.
func NewTunnels(
	ctx context.Context, pods netip.Prefix, cached coreinformers.NodeInformer, client typed.NodeInterface, log *slog.Logger,
) (*Tunnels, error) {
	t := &Tunnels{
		lifetime: ctx, id: rand.Text(), pods: pods, cached: cached.Lister(), client: client, log: log, open: map[string][]*openTunnel{},
	}
	revoke := func(object any) {
		name, _ := cache.DeletionHandlingObjectToName(object) // a Node has one
		node, err := t.cached.Get(name.Name)
		for _, open := range t.of(name.Name) {
			if err != nil || speaker(node) != open.key {
				open.Close()
			}
		}
	}
	_, err := cached.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		DeleteFunc: revoke, UpdateFunc: func(_, now any) { revoke(now) },
	})
	return t, err
}

func (t *Tunnels) of(node string) []*openTunnel {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.open[node])
}

// Serve takes the request by which an agent opens one.
func (t *Tunnels) Serve(w http.ResponseWriter, r *http.Request, node string) {
	if slices.Contains(r.Header.Values(tunnel.ServerHeader), t.id) {
		http.Error(w, "there is a tunnel to this server already", http.StatusConflict)
		return
	}
	if r.Header.Get("Upgrade") != tunnel.Protocol {
		http.Error(w, "this takes an upgrade to "+tunnel.Protocol+" over HTTP/1.1", http.StatusUpgradeRequired)
		return
	}
	conn, _, err := http.NewResponseController(w).Hijack() // an agent sends nothing more before the answer
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	// If these fail, so does the tunnel.
	_ = conn.SetDeadline(time.Time{})
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n%s: %s\r\n\r\n",
		tunnel.Protocol, tunnel.ServerHeader, t.id)
	accepted, err := tunnel.Accept(conn)
	if err != nil {
		return
	}
	source, _ := netip.ParseAddr(r.Header.Get(tunnel.SourceHeader))
	go t.hold(node, &openTunnel{Tunnel: accepted, key: keyOf(r), remote: remoteOf(r), translated: isTranslated(r, source)})
}

func remoteOf(r *http.Request) netip.Addr {
	remote, _ := netip.ParseAddrPort(r.RemoteAddr)
	return remote.Addr().Unmap()
}

// isTranslated reports whether a request has not come from the address that its sender says it has used.
func isTranslated(r *http.Request, source netip.Addr) bool {
	return source.IsValid() && source != remoteOf(r)
}

func (t *Tunnels) hold(node string, open *openTunnel) {
	t.mu.Lock()
	t.open[node] = append(t.open[node], open)
	surplus := slices.Clone(t.open[node][:max(0, len(t.open[node])-mostTunnels)])
	t.mu.Unlock()
	for _, old := range surplus {
		old.Close()
	}
	ctx, cancel := context.WithCancel(t.lifetime)
	defer cancel()
	go func() {
		_ = wait.PollUntilContextCancel(ctx, natPatience, !open.translated, func(ctx context.Context) (bool, error) {
			return t.notePublicAddress(ctx, node) == nil, nil
		})
	}()
	_ = channel.Await(ctx, open.Done())
	open.Close()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open[node] = slices.DeleteFunc(t.open[node], func(o *openTunnel) bool { return o == open })
	if len(t.open[node]) == 0 {
		delete(t.open, node)
	}
}

// notePublicAddress goes by the newest tunnel, unless one that has come directly still answers.
func (t *Tunnels) notePublicAddress(ctx context.Context, name string) error {
	node, err := t.cached.Get(name)
	open := t.of(name)
	if err != nil || len(open) == 0 {
		return nil
	}
	public, value := netip.Addr{}, "null"
	if newest := open[len(open)-1]; newest.translated && !slices.ContainsFunc(open, func(o *openTunnel) bool {
		return !o.translated && o.Answers()
	}) {
		public, value = newest.remote, strconv.Quote(newest.remote.String())
	}
	if nodes.PublicAddressOf(node) == public {
		return nil
	}
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %s}}}`, nodes.PublicAnnotation, value)
	_, err = t.client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil && ctx.Err() == nil {
		t.log.Warn("cannot note an agent's public address", "node", name, "err", err)
	}
	return err
}

// newest is nil if the node has none here.
func (t *Tunnels) newest(node *corev1.Node) *openTunnel {
	for _, open := range slices.Backward(t.of(node.Name)) {
		if open.key == speaker(node) && !channel.IsClosed(open.Done()) {
			return open
		}
	}
	return nil
}

// Dial takes an agent's tunnel only to what is surely that agent's: its pods' range, its TunnelAddress, or the address that the
// tunnel comes from. An address that it merely claims is tried directly first, so that it cannot draw another host's traffic.
func (t *Tunnels) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	direct := net.Dialer{Timeout: 30 * time.Second}
	target, err := netip.ParseAddrPort(address)
	if err != nil {
		return direct.DialContext(ctx, network, address)
	}
	var claimants []*corev1.Node
	for _, node := range nodes.List(t.cached) {
		open, claims := t.newest(node), nodes.AddressOf(node) == target.Addr()
		switch {
		case speaker(node) != "" && (t.isBehind(node, target.Addr()) || claims && open != nil && open.remote == target.Addr()):
			if open != nil {
				return dialThrough(ctx, open, node, target)
			} else if nodes.PublicAddressOf(node).IsValid() || target.Addr().Is6() {
				return nil, errors.New(noTunnel(node))
			}
			return direct.DialContext(ctx, network, address)
		case claims:
			claimants = append(claimants, node)
		}
	}
	if len(claimants) != 1 {
		return direct.DialContext(ctx, network, address)
	}
	open := t.newest(claimants[0])
	if open != nil {
		direct.Timeout = directPatience
	}
	if conn, err := direct.DialContext(ctx, network, address); err == nil || open == nil {
		return conn, err
	}
	return dialThrough(ctx, open, claimants[0], target)
}

func (t *Tunnels) isBehind(node *corev1.Node, address netip.Addr) bool {
	// The range's first address is every node's bridge.
	return address == nodes.TunnelAddress(join.NodeID(speaker(node))) ||
		t.pods.Contains(address) && address != t.pods.Addr().Next() && nodes.PodCIDROf(node).Contains(address)
}

func dialThrough(ctx context.Context, open *openTunnel, node *corev1.Node, target netip.AddrPort) (net.Conn, error) {
	conn, err := open.Dial(ctx, target)
	if err != nil {
		return nil, fmt.Errorf("through the tunnel of the node %s: %w", node.Name, err)
	}
	return conn, nil
}

func noTunnel(node *corev1.Node) string {
	return fmt.Sprintf("the node %s has no tunnel to this server, which cannot otherwise reach its kubelet and pods: "+
		"see `lite status` there", node.Name)
}

// Warnings names the agents that are ready, but have no tunnel here.
func (t *Tunnels) Warnings() (warnings []string) {
	for _, node := range nodes.List(t.cached) {
		switch {
		case speaker(node) == "" || !nodes.IsReady(node) || t.newest(node) != nil:
		case nodes.PublicAddressOf(node).IsValid():
			warnings = append(warnings, noTunnel(node))
		default:
			warnings = append(warnings, fmt.Sprintf("the node %s has no tunnel to this server: if it runs an earlier lite, upgrade it, "+
				"as that enforces no NetworkPolicy; otherwise see `lite status` there", node.Name))
		}
	}
	return warnings
}
