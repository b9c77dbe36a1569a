package dns

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/lite/lite/pkg/nodes"
)

// Site has the names that are neither the cluster's nor the internet's.
type Site struct {
	// ConfigMap returns kube-system/kube-dns, or nil. It is first called at the first question for such a name.
	ConfigMap func() *corev1.ConfigMap
	HostsFile string
	Nodes     corelisters.NodeLister

	file     hostsFile
	mu       sync.Mutex
	source   *corev1.ConfigMap
	settings settings
}

// settings are what a ConfigMap says.
type settings struct {
	hosts hosts
	// zones has the servers of each. Those of the root stand in for the host's.
	zones map[string][]netip.AddrPort
	err   error
}

// lookup returns a lower-case name's addresses. A node picks its own name, so one with dots yields to any host that really has it.
func (s *Site) lookup(name string) (addresses []netip.Addr, yields bool) {
	for _, known := range []hosts{s.current().hosts, s.file.read(s.HostsFile)} {
		if known[name] != nil {
			return known[name], false
		}
	}
	if node, err := s.Nodes.Get(strings.TrimSuffix(name, ".")); err == nil && nodes.AddressOf(node).IsValid() {
		return []netip.Addr{nodes.AddressOf(node)}, dns.CountLabel(name) > 1
	}
	return nil, false
}

// serversFor returns those of the nearest zone around a lower-case name, or nil.
func (s *Site) serversFor(name string) []netip.AddrPort {
	if s == nil {
		return nil
	}
	zones := s.current().zones
	for _, start := range dns.Split(name) {
		if servers := zones[name[start:]]; servers != nil {
			return servers
		}
	}
	return zones["."]
}

func (s *Site) current() settings {
	source := s.ConfigMap()
	s.mu.Lock()
	defer s.mu.Unlock()
	if source != s.source {
		s.source, s.settings = source, parseSettings(source)
	}
	return s.settings
}

// Problem is what was wrong with the ConfigMap when it was last read. The rest of it applies.
func (s *Site) Problem() error {
	s.mu.Lock()
	wasRead := s.source != nil
	s.mu.Unlock()
	if !wasRead {
		return nil
	}
	return s.current().err
}

// parseSettings takes the last two keys from kube-dns.
func parseSettings(source *corev1.ConfigMap) (s settings) {
	if source == nil {
		return s
	}
	zones := map[string][]string{}
	for _, key := range slices.Sorted(maps.Keys(source.Data)) {
		var err error
		switch text := []byte(source.Data[key]); key {
		case "hosts":
			s.hosts, err = parseHosts(string(text))
		case "stubDomains":
			if json.Unmarshal(text, &zones) != nil || zones == nil {
				zones, err = map[string][]string{}, errors.New(`is not JSON such as {"shop.example": ["192.168.1.1"]}`)
			}
		case "upstreamNameservers":
			var servers []string
			if json.Unmarshal(text, &servers) != nil {
				err = errors.New(`is not JSON such as ["192.168.1.1"]`)
			}
			zones["."] = servers
		default:
			err = errors.New("is none of the keys hosts, stubDomains and upstreamNameservers")
		}
		if err != nil {
			s.err = cmp.Or(s.err, fmt.Errorf("%s %w", key, err))
		}
	}
	s.zones = map[string][]netip.AddrPort{}
	for zone, servers := range zones {
		for _, text := range servers {
			server, err := netip.ParseAddrPort(text)
			if address, failure := netip.ParseAddr(text); failure == nil {
				server, err = netip.AddrPortFrom(address, 53), nil
			}
			if err != nil {
				s.err = cmp.Or(s.err, fmt.Errorf("the server %q is not an address such as 192.168.1.1 or 192.168.1.1:5353", text))
				continue
			}
			s.zones[dns.CanonicalName(zone)] = append(s.zones[dns.CanonicalName(zone)], server)
		}
	}
	return s
}
