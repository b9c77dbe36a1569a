package simulated

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"k8s.io/client-go/tools/cache"
)

// addresses knows the nodes and their pods, and gives each one address from every range.
type addresses struct {
	ranges []netip.Prefix

	mu    sync.Mutex
	last  []netip.Addr // by range: going round keeps a freed address from coming straight back
	held  map[cache.ObjectName][]netip.Addr
	taken map[netip.Addr]bool
}

func newAddresses(ranges []netip.Prefix) *addresses {
	a := &addresses{ranges: ranges, held: map[cache.ObjectName][]netip.Addr{}, taken: map[netip.Addr]bool{}}
	for _, r := range ranges {
		a.last = append(a.last, r.Addr())
	}
	return a
}

// record notes addresses that a node or a pod already has.
func (a *addresses) record(name cache.ObjectName, addrs []netip.Addr) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.held[name] = addrs
	for _, addr := range addrs {
		a.taken[addr] = true
	}
}

// assign returns a node's or a pod's addresses, choosing them at the first call.
func (a *addresses) assign(name cache.ObjectName) ([]netip.Addr, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if addrs, ok := a.held[name]; ok {
		return addrs, nil
	}
	next := slices.Clone(a.last)
	for i, r := range a.ranges {
		for tries := 0; tries == 0 || a.taken[next[i]]; tries++ {
			if tries > len(a.taken)+1 {
				return nil, fmt.Errorf("%s has no free address: delete finished pods or pass a larger --cluster-cidr", r)
			}
			// The last address of a range is its broadcast address.
			next[i] = next[i].Next()
			if !r.Contains(next[i].Next()) {
				next[i] = r.Addr().Next()
			}
		}
	}
	a.last, a.held[name] = next, next
	for _, addr := range next {
		a.taken[addr] = true
	}
	return next, nil
}

func (a *addresses) release(name cache.ObjectName) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, addr := range a.held[name] {
		delete(a.taken, addr)
	}
	delete(a.held, name)
}

func (a *addresses) lookup(name cache.ObjectName) ([]netip.Addr, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	addrs, ok := a.held[name]
	return addrs, ok
}

func (a *addresses) inUse(addr netip.Addr) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.taken[addr]
}
