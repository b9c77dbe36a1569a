//go:build linux

package network

import (
	_ "embed"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"text/template"

	"github.com/lite/lite/pkg/wellknown"
)

//go:embed filter.nft
var filterText string

// IngressAddress stands for a node's Ingress on the other nodes, as a packet's mark does not travel. No pod gets it.
func IngressAddress(podCIDR netip.Prefix) netip.Addr { return podCIDR.Masked().Addr() }

// filteredPort is a pod on the bridge. In and Out name its chains, and are empty if that direction is open.
type filteredPort struct {
	bridgePort
	In, Out string
}

// chains gives pods with the same rules one chain.
type chains struct {
	All   []struct{ Name, Rules string }
	names map[string]string
}

func (c *chains) add(rules []string) string {
	text := strings.Join(rules, "\n\t\t")
	if c.names[text] == "" {
		c.names[text] = fmt.Sprint("allow-", len(c.All))
		c.All = append(c.All, struct{ Name, Rules string }{c.names[text], text})
	}
	return c.names[text]
}

// filterScript replaces both tables in one transaction.
func (n Network) filterScript(f Filter, ports []bridgePort, layout Layout) (string, error) {
	allow, addresses := &chains{names: map[string]string{}}, map[string][]netip.Addr{}
	var filtered []filteredPort
	for _, port := range ports {
		pod := f.podOn(port)
		addresses[pod.ID] = append(addresses[pod.ID], port.Address)
		p := filteredPort{bridgePort: port}
		if pod.Ingress != nil {
			p.In = allow.add(f.lines(pod.Ingress.Rules, "saddr", "pass-in"))
		}
		if pod.Egress != nil {
			p.Out = allow.add(append(n.dnsLines(pod.Egress.DNS), f.lines(pod.Egress.Rules, "daddr", "pass-out")...))
		}
		filtered = append(filtered, p)
	}
	groups := make([]string, len(f.Groups))
	for i, group := range f.Groups {
		var members []string
		for _, address := range group.Addresses {
			members = append(members, address.String())
		}
		for _, id := range group.Local {
			for _, address := range addresses[id] {
				members = append(members, address.String())
			}
		}
		groups[i] = strings.Join(members, ", ")
	}
	var ingresses []netip.Addr
	for _, peer := range layout.Peers {
		if peer.PodCIDR.IsValid() {
			ingresses = append(ingresses, IngressAddress(peer.PodCIDR))
		}
	}
	var script strings.Builder
	err := template.Must(template.New("").Parse(filterText)).Execute(&script, struct {
		Network
		Bridge, Table string
		BridgeMAC     net.HardwareAddr
		Mark          int
		PodCIDR       netip.Prefix
		Ingresses     []netip.Addr
		Ports         []filteredPort
		Groups        []string
		Chains        *chains
	}{n, Bridge, filterTable, macOf(n.Address()), wellknown.IngressMark, layout.PodCIDR, ingresses, filtered, groups, allow})
	return script.String(), err
}

// podOn closes a pod that a policy might select, until the Filter tells of it.
func (f Filter) podOn(port bridgePort) Pod {
	id := PodID(port.Namespace, port.UID)
	i := slices.IndexFunc(f.Pods, func(p Pod) bool { return p.ID == id || port.UID == "" && p.Address == port.Address })
	switch {
	case i >= 0:
		return f.Pods[i]
	case slices.Contains(f.Namespaces, port.Namespace):
		return Pod{Ingress: &Allowed{}, Egress: &Allowed{}}
	}
	return Pod{}
}

// dnsLines decide alone, as a rule for the port that the name server really has does not mean DNS.
func (n Network) dnsLines(allowed []string) (lines []string) {
	if n.DNSPort == 0 {
		return nil
	}
	for _, protocol := range []string{"udp", "tcp"} {
		verdict := "drop"
		if slices.Contains(allowed, protocol) {
			verdict = "accept"
		}
		lines = append(lines, fmt.Sprintf("ip daddr %s %s dport %d %s", n.Address(), protocol, n.DNSPort, verdict))
	}
	return lines
}

// lines takes the field that holds the peer's address, and the chain that accepts. The port comes first, as it is quicker to compare.
func (f Filter) lines(rules []int, peer, pass string) (lines []string) {
	for _, i := range rules {
		var line strings.Builder
		rule := f.Rules[i]
		switch p := rule.Ports; {
		case p.Last > p.First:
			fmt.Fprintf(&line, "%s dport %d-%d ", p.Protocol, p.First, p.Last)
		case p.First > 0:
			fmt.Fprintf(&line, "%s dport %d ", p.Protocol, p.First)
		case p.Protocol != "":
			fmt.Fprintf(&line, "meta l4proto %s ", p.Protocol)
		}
		if rule.Group != nil {
			fmt.Fprintf(&line, "ip %s @pods-%d ", peer, *rule.Group)
		}
		if rule.Block.IsValid() {
			fmt.Fprintf(&line, "ip %s %s ", peer, rule.Block)
		}
		for _, except := range rule.Except {
			fmt.Fprintf(&line, "ip %s != %s ", peer, except)
		}
		lines = append(lines, line.String()+"goto "+pass)
	}
	return lines
}
