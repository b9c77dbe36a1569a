//go:build linux

// Package policy enforces NetworkPolicy. A server's Source resolves the selectors for each node, so that an agent learns
// no more of other nodes' pods than the addresses that its own may talk to. Each node's Enforcer puts the result into effect.
package policy

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lite/lite/pkg/node/network"
)

// resolver makes one node's Filter.
type resolver struct {
	*cluster
	node   string
	filter network.Filter
	// These hold indexes of the Filter's groups and rules, by their content, and of the rules that do not depend on the pod.
	groups, rules map[string]int
	shared        map[sharedKey][]int
}

type sharedKey struct {
	policy *networkingv1.NetworkPolicy
	egress bool
}

// resolve gives the same Filter for the same cluster.
func (c *cluster) resolve(node string) network.Filter {
	r := resolver{cluster: c, node: node, groups: map[string]int{}, rules: map[string]int{}, shared: map[sharedKey][]int{}}
	r.filter.Namespaces = slices.Sorted(maps.Keys(c.policies))
	for _, namespace := range slices.Sorted(maps.Keys(c.members)) {
		for _, m := range c.members[namespace] {
			if m.id != "" && m.node == node {
				r.filter.Pods = append(r.filter.Pods, r.pod(m, c.policies[namespace]))
			}
		}
	}
	return r.filter
}

func (r *resolver) pod(m *member, policies []policy) network.Pod {
	pod := network.Pod{ID: m.id}
	if len(m.addresses) > 0 {
		pod.Address = m.addresses[0]
	}
	for _, p := range policies {
		if !p.selects.Matches(m.labels) {
			continue
		}
		if slices.Contains(p.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
			pod.Ingress = with(pod.Ingress, r.ingress(p.NetworkPolicy, m), nil)
		}
		if slices.Contains(p.Spec.PolicyTypes, networkingv1.PolicyTypeEgress) {
			pod.Egress = with(pod.Egress, r.egress(p.NetworkPolicy), r.dns(p.NetworkPolicy))
		}
	}
	return pod
}

func with(a *network.Allowed, rules []int, dns []string) *network.Allowed {
	a = cmp.Or(a, &network.Allowed{})
	a.Rules, a.DNS = append(a.Rules, rules...), append(a.DNS, dns...)
	slices.Sort(a.Rules)
	slices.Sort(a.DNS)
	a.Rules, a.DNS = slices.Compact(a.Rules), slices.Compact(a.DNS)
	return a
}

func (r *resolver) ingress(p *networkingv1.NetworkPolicy, target *member) []int {
	rules, known := r.shared[sharedKey{p, false}]
	if known {
		return rules
	}
	dependsOnTarget := false
	for _, rule := range p.Spec.Ingress {
		var ports []network.Ports
		for _, port := range orAllPorts(rule.Ports) {
			dependsOnTarget = dependsOnTarget || isNamed(port)
			ports = append(ports, portsOf(port, target)...)
		}
		rules = append(rules, r.allow(rule.From, r.selected(p.Namespace, rule.From), ports)...)
	}
	if !dependsOnTarget {
		r.shared[sharedKey{p, false}] = rules
	}
	return rules
}

func (r *resolver) egress(p *networkingv1.NetworkPolicy) []int {
	rules, known := r.shared[sharedKey{p, true}]
	if known {
		return rules
	}
	for _, rule := range p.Spec.Egress {
		var ports []network.Ports
		for _, port := range orAllPorts(rule.Ports) {
			if isNamed(port) {
				rules = append(rules, r.allowNamed(r.destinations(p.Namespace, rule.To), port)...)
			} else {
				ports = append(ports, portsOf(port, nil)...)
			}
		}
		// The Ingress has the host's address, so to count it in would open all of the host.
		pods := slices.DeleteFunc(r.selected(p.Namespace, rule.To), func(m *member) bool { return m.id == "" })
		rules = append(rules, r.allow(rule.To, pods, ports)...)
	}
	r.shared[sharedKey{p, true}] = rules
	return rules
}

// allow returns a rule for each of the ports with each of the peers, which select some pods. No peers means all.
func (r *resolver) allow(peers []networkingv1.NetworkPolicyPeer, pods []*member, ports []network.Ports) (rules []int) {
	if len(ports) == 0 {
		return nil
	}
	var matches []network.Rule
	if len(peers) == 0 {
		matches = []network.Rule{{}}
	}
	for _, peer := range peers {
		if peer.IPBlock == nil {
			continue
		}
		if block, ok := blockOf(peer.IPBlock); ok {
			matches = append(matches, block)
		}
	}
	if len(pods) > 0 {
		matches = append(matches, network.Rule{Group: r.group(pods)})
	}
	for _, rule := range matches {
		for _, rule.Ports = range ports {
			rules = append(rules, r.rule(rule))
		}
	}
	return rules
}

// allowNamed returns a rule for each number that the name has among the destinations.
func (r *resolver) allowNamed(destinations []*member, port networkingv1.NetworkPolicyPort) (rules []int) {
	having := map[network.Ports][]*member{}
	for _, m := range destinations {
		for _, number := range portsOf(port, m) {
			having[number] = append(having[number], m)
		}
	}
	for _, number := range slices.SortedFunc(maps.Keys(having), func(a, b network.Ports) int { return cmp.Compare(a.First, b.First) }) {
		rules = append(rules, r.rule(network.Rule{Group: r.group(having[number]), Ports: number}))
	}
	return rules
}

// dns lists the protocols by which a policy would allow a name server in a pod.
func (r *resolver) dns(p *networkingv1.NetworkPolicy) (protocols []string) {
	for _, rule := range p.Spec.Egress {
		if r.nameServer == nil || !r.includes(p.Namespace, rule.To, r.nameServer) {
			continue
		}
		for _, port := range orAllPorts(rule.Ports) {
			for _, ports := range portsOf(port, r.nameServer) {
				if ports.Protocol == "" {
					return []string{"tcp", "udp"}
				} else if ports.First == 0 || ports.First <= dnsPort && dnsPort <= ports.Last {
					protocols = append(protocols, ports.Protocol)
				}
			}
		}
	}
	return protocols
}

func (r *resolver) group(pods []*member) *int {
	var g network.Group
	for _, m := range pods {
		if m.id != "" && m.node == r.node {
			g.Local = append(g.Local, m.id)
		} else {
			g.Addresses = append(g.Addresses, m.addresses...)
		}
	}
	slices.Sort(g.Local)
	slices.SortFunc(g.Addresses, netip.Addr.Compare)
	g.Local, g.Addresses = slices.Compact(g.Local), slices.Compact(g.Addresses)
	return new(intern(r.groups, &r.filter.Groups, fmt.Sprint(g), g))
}

func (r *resolver) rule(rule network.Rule) int {
	group := -1
	if rule.Group != nil {
		group = *rule.Group
	}
	return intern(r.rules, &r.filter.Rules, fmt.Sprint(group, rule.Block, rule.Except, rule.Ports), rule)
}

// intern returns the index of a value in a list, to which it adds it unless the key is known.
func intern[T any](indexes map[string]int, list *[]T, key string, value T) int {
	if _, known := indexes[key]; !known {
		indexes[key], *list = len(*list), append(*list, value)
	}
	return indexes[key]
}

// orAllPorts gives one with no protocol, which the API never does, for an empty list.
func orAllPorts(ports []networkingv1.NetworkPolicyPort) []networkingv1.NetworkPolicyPort {
	if len(ports) == 0 {
		return []networkingv1.NetworkPolicyPort{{}}
	}
	return ports
}

func isNamed(port networkingv1.NetworkPolicyPort) bool {
	return port.Port != nil && port.Port.Type == intstr.String
}

// portsOf looks a name up among the target's ports.
func portsOf(port networkingv1.NetworkPolicyPort, target *member) (found []network.Ports) {
	if port.Protocol == nil {
		return []network.Ports{{}}
	}
	ports := network.Ports{Protocol: strings.ToLower(string(*port.Protocol))}
	if isNamed(port) {
		for _, declared := range target.ports {
			if declared.Name == port.Port.StrVal && declared.Protocol == *port.Protocol {
				ports.First, ports.Last = uint16(declared.ContainerPort), uint16(declared.ContainerPort)
				found = append(found, ports)
			}
		}
		return found
	}
	if port.Port != nil {
		ports.First, ports.Last = uint16(port.Port.IntVal), uint16(*cmp.Or(port.EndPort, &port.Port.IntVal))
	}
	return []network.Ports{ports}
}

// blockOf reports false for a block that holds no IPv4 address, or has an exception that cannot be read.
func blockOf(block *networkingv1.IPBlock) (rule network.Rule, ok bool) {
	rule.Block = prefixOf(block.CIDR)
	for _, except := range block.Except {
		rule.Except = append(rule.Except, prefixOf(except))
	}
	return rule, rule.Block.IsValid() && !slices.Contains(rule.Except, netip.Prefix{})
}

// selectorOf selects nothing for one that the API should have refused.
func selectorOf(s *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(s, &metav1.LabelSelector{}))
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

// namedPorts includes those of sidecars.
func namedPorts(pod *corev1.Pod) (ports []corev1.ContainerPort) {
	for i := range pod.Spec.Containers {
		ports = append(ports, pod.Spec.Containers[i].Ports...)
	}
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			ports = append(ports, c.Ports...)
		}
	}
	return ports
}
