// Package dns answers for the cluster's Services as the Kubernetes DNS
// specification says, and forwards pods' other questions.
package dns

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"
	discoverylisters "k8s.io/client-go/listers/discovery/v1"
)

const (
	ttl           = 5
	schemaVersion = "1.1.0"
)

// Zone makes records from the caches as they are asked for. Listing a cache cannot fail.
type Zone struct {
	Domain   string
	Services corelisters.ServiceLister
	Slices   discoverylisters.EndpointSliceLister
	// Ranges are those whose reverse names no other server could know.
	Ranges []netip.Prefix
}

// lookup returns a lower-case name's records of every type, whether the name
// exists, and whether that is for this zone to say.
func (z Zone) lookup(name string) (records []dns.RR, exists, ours bool) {
	if addr, ok := reversed(name); ok {
		records = z.pointers(name, addr)
		return records, records != nil, records != nil || slices.ContainsFunc(z.Ranges, func(r netip.Prefix) bool {
			return r.Contains(addr)
		})
	}
	if !dns.IsSubDomain(z.origin(), name) {
		return nil, false, false
	}
	parts := dns.SplitDomainName(name)
	parts = parts[:len(parts)-dns.CountLabel(z.origin())]
	slices.Reverse(parts)
	switch {
	case len(parts) == 0:
		records = []dns.RR{z.authority()}
	case len(parts) == 1 && parts[0] == "dns-version":
		records = []dns.RR{&dns.TXT{Hdr: header(name, dns.TypeTXT), Txt: []string{schemaVersion}}}
	case parts[0] == "pod" && len(parts) == 3:
		if addr, ok := undashed(parts[2]); ok {
			records = []dns.RR{addressRecord(name, addr)}
		}
	case parts[0] == "svc" && len(parts) >= 3:
		if service, err := z.Services.Services(parts[1]).Get(parts[2]); err == nil {
			records = z.below(service, name, parts[3:])
		}
	case parts[0] == "svc" && len(parts) == 2:
		// A name that has others below it exists, or resolvers could take those for absent too.
		services, _ := z.Services.Services(parts[1]).List(labels.Everything())
		exists = len(services) > 0
	case len(parts) == 1:
		exists = parts[0] == "svc" || parts[0] == "pod"
	}
	return records, exists || records != nil, true
}

// searchedUnder returns the domain that follows, if a name begins with the full name of a Service or a pod.
func (z Zone) searchedUnder(name string) (domain string, found bool) {
	for _, kind := range []string{".svc.", ".pod."} {
		_, domain, found = strings.Cut(name, kind+z.origin())
		if found {
			break
		}
	}
	return domain, found
}

// below returns the records of a Service's own name, or of one under it, whose further labels come last first.
func (z Zone) below(service *corev1.Service, name string, further []string) (records []dns.RR) {
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		if len(further) == 0 {
			records = append(records, &dns.CNAME{Hdr: header(name, dns.TypeCNAME), Target: dns.Fqdn(service.Spec.ExternalName)})
		}
		return records
	}
	hosts := z.hostsOf(service)
	if len(further) == 1 {
		hosts = z.endpointsOf(service)
	}
	for _, h := range hosts {
		if len(further) == 0 || len(further) == 1 && h.name == name {
			records = append(records, addressRecord(name, h.addr))
		}
		for _, p := range h.ports {
			if len(further) == 0 ||
				len(further) == 2 && p.name != "" && further[0] == "_"+strings.ToLower(string(p.protocol)) && further[1] == "_"+p.name {
				records = append(records, &dns.SRV{Hdr: header(name, dns.TypeSRV), Weight: 100, Port: uint16(p.number), Target: h.name})
			}
		}
	}
	return dns.Dedup(records, nil)
}

func (z Zone) pointers(name string, addr netip.Addr) (records []dns.RR) {
	services, _ := z.Services.List(labels.Everything())
	for _, service := range services {
		for _, h := range z.hostsOf(service) {
			if h.addr == addr {
				records = append(records, &dns.PTR{Hdr: header(name, dns.TypePTR), Ptr: h.name})
			}
		}
	}
	return dns.Dedup(records, nil)
}

// A host is a cluster IP or an endpoint.
type host struct {
	name  string
	addr  netip.Addr
	ports []port
}

type port struct {
	name     string
	protocol corev1.Protocol
	number   int32
}

// hostsOf lists what a Service's name stands for.
func (z Zone) hostsOf(service *corev1.Service) (hosts []host) {
	if service.Spec.ClusterIP == corev1.ClusterIPNone {
		return z.endpointsOf(service)
	}
	var ports []port
	for _, p := range service.Spec.Ports {
		ports = append(ports, port{p.Name, p.Protocol, p.Port})
	}
	for _, ip := range service.Spec.ClusterIPs {
		if addr, err := netip.ParseAddr(ip); err == nil {
			hosts = append(hosts, host{z.nameOf(service), addr, ports})
		}
	}
	return hosts
}

// endpointsOf lists the ready ones. With publishNotReadyAddresses, the slices call all of them ready.
func (z Zone) endpointsOf(service *corev1.Service) (hosts []host) {
	all, _ := z.Slices.EndpointSlices(service.Namespace).List(
		labels.SelectorFromValidatedSet(labels.Set{discoveryv1.LabelServiceName: service.Name}))
	for _, slice := range all {
		var ports []port
		for _, p := range slice.Ports {
			if p.Name != nil && p.Protocol != nil && p.Port != nil {
				ports = append(ports, port{*p.Name, *p.Protocol, *p.Port})
			}
		}
		for _, endpoint := range slice.Endpoints {
			if ready := endpoint.Conditions.Ready; ready != nil && !*ready || len(endpoint.Addresses) == 0 {
				continue
			}
			if addr, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil {
				label := strings.NewReplacer(".", "-", ":", "-").Replace(addr.StringExpanded())
				if endpoint.Hostname != nil {
					label = *endpoint.Hostname
				}
				hosts = append(hosts, host{label + "." + z.nameOf(service), addr, ports})
			}
		}
	}
	return hosts
}

func (z Zone) origin() string { return dns.Fqdn(z.Domain) }

func (z Zone) nameOf(service *corev1.Service) string {
	return service.Name + "." + service.Namespace + ".svc." + z.origin()
}

func (z Zone) authority() dns.RR {
	return &dns.SOA{
		Hdr: header(z.origin(), dns.TypeSOA), Ns: "kube-dns.kube-system.svc." + z.origin(), Mbox: "hostmaster." + z.origin(),
		Serial: 1, Refresh: 7200, Retry: 1800, Expire: 86400, Minttl: ttl,
	}
}

func header(name string, kind uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: kind, Class: dns.ClassINET, Ttl: ttl}
}

func addressRecord(name string, addr netip.Addr) dns.RR {
	if addr.Is4() {
		return &dns.A{Hdr: header(name, dns.TypeA), A: addr.AsSlice()}
	}
	return &dns.AAAA{Hdr: header(name, dns.TypeAAAA), AAAA: addr.AsSlice()}
}

func undashed(label string) (netip.Addr, bool) {
	addr, err := netip.ParseAddr(strings.ReplaceAll(label, "-", "."))
	return addr, err == nil
}

func reversed(name string) (netip.Addr, bool) {
	digits, ok := strings.CutSuffix(name, ".in-addr.arpa.")
	octets := strings.Split(digits, ".")
	slices.Reverse(octets)
	addr, err := netip.ParseAddr(strings.Join(octets, "."))
	return addr, ok && err == nil
}
