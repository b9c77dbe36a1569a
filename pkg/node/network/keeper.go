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

// Keeper follows the host's address, and puts back what others take away.
type Keeper struct {
	network Network
	fixed   netip.Addr
	log     *slog.Logger

	mu        sync.Mutex
	address   netip.Addr
	opened    time.Time // iptables
	failure   error
	distant   []Peer
	peerLinks []peerLink // as the rules last had them
	listeners []func()
}

// Keep sets the network up. If fixed is valid, it is the host's address for good.
func Keep(n Network, fixed netip.Addr, log *slog.Logger) (*Keeper, error) {
	if err := n.SetUp(); err != nil {
		return nil, err
	}
	k := &Keeper{network: n, fixed: fixed, log: log}
	k.reconcile()
	return k, nil
}

// HostAddress is as of the last reconcile.
func (k *Keeper) HostAddress() netip.Addr {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.address
}

// OnChange has f called when the address has changed, or the rules were lost. It must not block.
func (k *Keeper) OnChange(f func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.listeners = append(k.listeners, f)
}

// Problem is why the network is not as it should be, or nil.
func (k *Keeper) Problem() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.failure
}

// Distant lists the nodes whose pods lite has no route to, as they are on no network of this host's.
func (k *Keeper) Distant() []Peer {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.distant
}

// Follow puts a layout into effect.
func (k *Keeper) Follow(l Layout) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if now := k.network.Layout(); now.Share == l.Share && slices.Equal(now.Peers, l.Peers) && k.failure == nil {
		return nil
	}
	if k.failure = atomicfile.WriteJSON(k.network.layoutFile(), l); k.failure == nil {
		k.failure = errors.Join(k.network.SetUp(), k.route(l.Peers))
	}
	return k.failure
}

// route also has the rules follow the peers to another link.
func (k *Keeper) route(peers []Peer) (err error) {
	if k.network.OwnCNI {
		k.distant, err = routePeers(peers)
	}
	now, failure := peerLinks(peers)
	if failure == nil && !slices.EqualFunc(now, k.peerLinks, peerLink.equal) {
		if failure = k.network.applyRules(); failure == nil {
			k.peerLinks = now
		}
	}
	return errors.Join(err, failure)
}

// Run reconciles until ctx ends.
func (k *Keeper) Run(ctx context.Context) error {
	for channel.Sleep(ctx, reconcileInterval) {
		for _, f := range k.reconcile() {
			f()
		}
	}
	return nil
}

// reconcile returns the listeners to call.
func (k *Keeper) reconcile() []func() {
	k.mu.Lock()
	defer k.mu.Unlock()
	lost := !k.network.Intact()
	if lost {
		k.log.Warn("another program has removed the pods' bridge or rules: putting them back")
	}
	if lost || k.failure != nil {
		k.failure, k.opened = k.network.SetUp(), time.Time{}
	}
	// Docker may start long after lite.
	if k.failure == nil && k.network.OwnCNI && time.Since(k.opened) >= iptablesInterval && filtersWithIptables() {
		if k.failure = openIptables(); k.failure == nil {
			k.opened = time.Now()
		}
	}
	// The routes go whenever a link loses its address. They come last, so that one peer's bad address holds nothing else up.
	if peers := k.network.Layout().Peers; k.failure == nil && len(peers) > 0 {
		k.failure = k.route(peers)
	}
	if k.failure != nil {
		k.log.Error("cannot set up the pods' network", "err", k.failure)
	}
	before := k.address
	if k.address = k.fixed; !k.fixed.IsValid() {
		k.address = k.network.HostAddress()
	}
	if before.IsValid() && before != k.address {
		k.log.Info("the node has a new address", "address", k.address)
	} else if !lost {
		return nil
	}
	return k.listeners
}
