package simulated

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"k8s.io/client-go/tools/cache"
)

// addresses knows the node's pods, and gives each one address from every
// range. The first address of a range is the node's.
type addresses struct {
	ranges []netip.Prefix

	mu    sync.Mutex
	last  []netip.Addr // by range: going round keeps a freed address from coming straight back
	ofPod map[cache.ObjectName][]netip.Addr
	taken map[netip.Addr]bool
}

func newAddresses(ranges []netip.Prefix) *addresses {
	a := &addresses{ranges: ranges, ofPod: map[cache.ObjectName][]netip.Addr{}, taken: map[netip.Addr]bool{}}
	a.last = a.host()
	for _, addr := range a.last {
		a.taken[addr] = true
	}
	return a
}

func (a *addresses) host() []netip.Addr {
	var host []netip.Addr
	for _, r := range a.ranges {
		host = append(host, r.Addr().Next())
	}
	return host
}

// record notes addresses that a pod already has.
func (a *addresses) record(pod cache.ObjectName, addrs []netip.Addr) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ofPod[pod] = addrs
	for _, addr := range addrs {
		a.taken[addr] = true
	}
}

// assign returns the pod's addresses, choosing them at the first call.
func (a *addresses) assign(pod cache.ObjectName) ([]netip.Addr, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if addrs, ok := a.ofPod[pod]; ok {
		return addrs, nil
	}
	next := slices.Clone(a.last)
	for i, r := range a.ranges {
		for tries := 0; tries == 0 || a.taken[next[i]]; tries++ {
			if tries > len(a.taken)+1 {
				return nil, fmt.Errorf("%s has no free address: delete finished pods or pass a larger --cluster-cidr", r)
			}
			// The last address of a range is its broadcast address.
			if next[i] = next[i].Next(); !r.Contains(next[i].Next()) {
				next[i] = r.Addr().Next()
			}
		}
	}
	a.last, a.ofPod[pod] = next, next
	for _, addr := range next {
		a.taken[addr] = true
	}
	return next, nil
}

func (a *addresses) release(pod cache.ObjectName) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, addr := range a.ofPod[pod] {
		delete(a.taken, addr)
	}
	delete(a.ofPod, pod)
}

func (a *addresses) knows(pod cache.ObjectName) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	_, ok := a.ofPod[pod]
	return ok
}

func (a *addresses) inUse(addr netip.Addr) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.taken[addr]
}
