//go:build linux

package network

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/channel"
)

const (
	reconcileInterval = 5 * time.Second
	// iptablesInterval is longer, as iptables can only be asked by running it.
	iptablesInterval = time.Minute
)

// Manager follows the host's address, and puts back what others take away.
type Manager struct {
	network Network
	uplinks *Uplinks
	log     *slog.Logger

	mu         sync.Mutex
	addresses  []netip.Addr
	opened     time.Time // iptables
	failure    error
	unroutable []Peer
	peerLinks  []peerLink // as the rules last had them
	networks   []netip.Prefix
	listeners  []func()
}

// NewManager sets the network up.
func NewManager(n Network, uplinks *Uplinks, log *slog.Logger) (*Manager, error) {
	if err := n.SetUp(); err != nil {
		return nil, err
	}
	m := &Manager{network: n, uplinks: uplinks, log: log}
	m.reconcile()
	return m, nil
}

// HostAddress is the node's, as of the last reconcile.
func (m *Manager) HostAddress() netip.Addr { return m.HostAddresses()[0] }

// HostAddresses are that and the others on which the node answers.
func (m *Manager) HostAddresses() []netip.Addr {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.addresses
}

// Networks are those of the host's links, as of the last reconcile.
func (m *Manager) Networks() []netip.Prefix {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.networks
}

// OnChange has f called when an address or, on a node with peers, the networks have changed, or the rules were lost.
// It must not block.
func (m *Manager) OnChange(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.listeners = append(m.listeners, f)
}

// Problem is why the network is not as it should be, or nil.
func (m *Manager) Problem() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.failure
}

// Unroutable lists the nodes whose pods lite has no route to, as they are on no network of this host's.
func (m *Manager) Unroutable() []Peer {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.unroutable
}

// Follow puts a layout into effect.
func (m *Manager) Follow(l Layout) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if now := m.network.Layout(); now.PodCIDR == l.PodCIDR && slices.Equal(now.Peers, l.Peers) && m.failure == nil {
		return nil
	}
	m.failure = atomicfile.WriteJSON(m.network.layoutFile(), l)
	if m.failure == nil {
		m.failure = errors.Join(m.network.SetUp(), m.route(l.Peers))
	}
	return m.failure
}

// route also has the rules follow the peers to another link.
func (m *Manager) route(peers []Peer) (err error) {
	if m.network.OwnCNI {
		m.unroutable, err = routePeers(peers, m.network.Overlay)
	}
	now, failure := peerLinks(peers)
	if failure == nil && !slices.EqualFunc(now, m.peerLinks, peerLink.equal) {
		failure = m.network.applyRules()
		if failure == nil {
			m.peerLinks = now
		}
	}
	return errors.Join(err, failure)
}

// Run reconciles until ctx ends.
func (m *Manager) Run(ctx context.Context) error {
	for channel.Sleep(ctx, reconcileInterval) {
		for _, f := range m.reconcile() {
			f()
		}
	}
	return nil
}

// reconcile returns the listeners to call.
func (m *Manager) reconcile() []func() {
	m.mu.Lock()
	defer m.mu.Unlock()
	lost := !m.network.Intact()
	if lost {
		m.log.Warn("another program has removed the pods' bridge or rules: putting them back")
	}
	if lost || m.failure != nil {
		m.failure, m.opened = m.network.SetUp(), time.Time{}
	}
	// Docker may start long after lite.
	if m.failure == nil && m.network.OwnCNI && time.Since(m.opened) >= iptablesInterval && filtersWithIptables() {
		m.failure = openIptables()
		if m.failure == nil {
			m.opened = time.Now()
		}
	}
	// The routes go whenever a link loses its address. They come last, so that one peer's bad address holds nothing else up.
	if peers := m.network.Layout().Peers; m.failure == nil && len(peers) > 0 {
		m.failure = m.route(peers)
	}
	if m.failure != nil {
		m.log.Error("cannot set up the pods' network", "err", m.failure)
	}
	earlier := m.networks
	m.networks = m.network.networks()
	moved := !slices.Equal(earlier, m.networks) && len(m.network.Layout().Peers) > 0
	before := m.addresses
	m.addresses = m.uplinks.Addresses()
	if before != nil && before[0] != m.addresses[0] {
		m.log.Info("the node has a new address", "address", m.addresses[0])
	}
	if !lost && !moved && slices.Equal(before, m.addresses) {
		return nil
	}
	return m.listeners
}
