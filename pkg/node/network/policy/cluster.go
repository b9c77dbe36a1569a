//go:build linux

package policy

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	netutils "k8s.io/utils/net"

	"github.com/lite/lite/pkg/ingress"
	"github.com/lite/lite/pkg/node/network"
	"github.com/lite/lite/pkg/nodes"
)

const (
	nameLabel = "app.kubernetes.io/name"
	dnsPort   = 53
)

// Settings are those of the cluster that policies depend on.
type Settings struct {
	// Bridge is the address of every node's, from which its Ingress reaches its own pods.
	Bridge netip.Addr
	// DNS is the address of the name server's Service. It is the zero value if that is not lite's own.
	DNS netip.Addr
}

// objects are what a cluster is made from.
type objects struct {
	policies   []*networkingv1.NetworkPolicy
	pods       []*corev1.Pod
	namespaces []*corev1.Namespace
	nodes      []*corev1.Node
}

// member is a pod on the pods' network, or with no id a part of lite that passes for one.
type member struct {
	id, namespace, node string
	labels              labels.Set
	addresses           []netip.Addr
	ports               []corev1.ContainerPort
}

type policy struct {
	*networkingv1.NetworkPolicy
	selects labels.Selector
}

// cluster has everything by namespace, and in a fixed order. It does not change.
type cluster struct {
	policies   map[string][]policy
	members    map[string][]*member
	namespaces map[string]labels.Set
	nameServer *member
}

func newCluster(o objects, s Settings) *cluster {
	c := &cluster{policies: map[string][]policy{}, members: map[string][]*member{}, namespaces: map[string]labels.Set{}}
	slices.SortFunc(o.policies, func(a, b *networkingv1.NetworkPolicy) int { return cmp.Compare(a.Name, b.Name) })
	for _, p := range o.policies {
		c.policies[p.Namespace] = append(c.policies[p.Namespace], policy{p, selectorOf(&p.Spec.PodSelector)})
	}
	for _, namespace := range o.namespaces {
		c.namespaces[namespace.Name] = namespace.Labels
	}
	ranges, ingresses := map[string]netip.Prefix{}, []netip.Addr{s.Bridge}
	for _, node := range o.nodes {
		if podCIDR := nodes.PodCIDROf(node); podCIDR.Addr().Is4() {
			ranges[node.Name] = podCIDR
			// Any node can send from that address, so it counts only on one that is trusted with the Ingress.
			if ingress.RunsOn(node) {
				ingresses = append(ingresses, network.IngressAddress(podCIDR))
			}
		}
	}
	slices.SortFunc(o.pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	for _, pod := range o.pods {
		if !isMember(pod) {
			continue
		}
		m := &member{id: idOf(pod), namespace: pod.Namespace, node: pod.Spec.NodeName, labels: pod.Labels, ports: namedPorts(pod)}
		// A node reports the address, and must not lend its pod's rights to another's.
		if address, err := netip.ParseAddr(pod.Status.PodIP); err == nil && ranges[m.node].Contains(address) {
			m.addresses = []netip.Addr{address}
		}
		c.members[m.namespace] = append(c.members[m.namespace], m)
	}
	c.addIngress(o.pods, ingresses)
	if s.DNS.IsValid() {
		c.nameServer = &member{
			namespace: metav1.NamespaceSystem, labels: labels.Set{"k8s-app": "kube-dns"}, addresses: []netip.Addr{s.DNS, s.Bridge},
			ports: []corev1.ContainerPort{
				{Name: "dns", Protocol: corev1.ProtocolUDP, ContainerPort: dnsPort},
				{Name: "dns-tcp", Protocol: corev1.ProtocolTCP, ContainerPort: dnsPort},
			},
		}
	}
	return c
}

// addIngress has lite's Ingress pass for a pod, and for those of the controllers that it stands in for unless they run.
func (c *cluster) addIngress(pods []*corev1.Pod, addresses []netip.Addr) {
	for _, m := range []*member{
		{namespace: metav1.NamespaceSystem, labels: labels.Set{nameLabel: "lite-ingress"}},
		{namespace: metav1.NamespaceSystem, labels: labels.Set{nameLabel: "traefik", "app.kubernetes.io/instance": "traefik-kube-system"}},
		{namespace: "ingress-nginx", labels: labels.Set{
			nameLabel: "ingress-nginx", "app.kubernetes.io/instance": "ingress-nginx", "app.kubernetes.io/component": "controller",
		}},
	} {
		if m.labels[nameLabel] != "lite-ingress" && slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
			return pod.Namespace == m.namespace && pod.Labels[nameLabel] == m.labels[nameLabel] && !hasEnded(pod)
		}) {
			continue
		}
		m.addresses = addresses
		c.members[m.namespace] = append(c.members[m.namespace], m)
		if _, exists := c.namespaces[m.namespace]; !exists {
			c.namespaces[m.namespace] = labels.Set{corev1.LabelMetadataName: m.namespace, nameLabel: m.labels[nameLabel]}
		}
	}
}

// isMember is false of a pod that has ended, as another may have its address by now.
func isMember(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && !pod.Spec.HostNetwork && !hasEnded(pod)
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// idOf has the UID that the runtime knows, which for a static pod is not its mirror's.
func idOf(pod *corev1.Pod) string {
	return network.PodID(pod.Namespace, cmp.Or(pod.Annotations[corev1.MirrorPodAnnotationKey], string(pod.UID)))
}

// selects is for a peer with no block, in a policy of a namespace. It returns a test for namespaces, and one for their pods.
func (c *cluster) selects(namespace string, peer networkingv1.NetworkPolicyPeer) (func(string) bool, labels.Selector) {
	namespaces := selectorOf(peer.NamespaceSelector)
	return func(name string) bool {
		if peer.NamespaceSelector == nil {
			return name == namespace
		}
		has, known := c.namespaces[name]
		return known && namespaces.Matches(has)
	}, selectorOf(peer.PodSelector)
}

// selected lists the members that the peers select, which a block does not.
func (c *cluster) selected(namespace string, peers []networkingv1.NetworkPolicyPeer) (found []*member) {
	for _, peer := range peers {
		in, pods := c.selects(namespace, peer)
		for name, members := range c.members {
			if peer.IPBlock != nil || !in(name) {
				continue
			}
			for _, m := range members {
				if pods.Matches(m.labels) {
					found = append(found, m)
				}
			}
		}
	}
	return found
}

// includes reports whether a member is among the peers of a rule.
func (c *cluster) includes(namespace string, peers []networkingv1.NetworkPolicyPeer, m *member) bool {
	return len(peers) == 0 || slices.ContainsFunc(peers, func(peer networkingv1.NetworkPolicyPeer) bool {
		if peer.IPBlock == nil {
			in, pods := c.selects(namespace, peer)
			return in(m.namespace) && pods.Matches(m.labels)
		}
		block, ok := blockOf(peer.IPBlock)
		return ok && slices.ContainsFunc(m.addresses, func(address netip.Addr) bool {
			holds := func(p netip.Prefix) bool { return p.Contains(address) }
			return holds(block.Block) && !slices.ContainsFunc(block.Except, holds)
		})
	})
}

// destinations lists the pods among the peers of a rule that have named ports.
func (c *cluster) destinations(namespace string, peers []networkingv1.NetworkPolicyPeer) []*member {
	all := slices.Concat(slices.Collect(maps.Values(c.members))...)
	return slices.DeleteFunc(all, func(m *member) bool { return len(m.ports) == 0 || !c.includes(namespace, peers, m) })
}

// prefixOf reads what the API has ever accepted, such as leading zeros. It is the zero value for all but IPv4.
func prefixOf(cidr string) netip.Prefix {
	_, parsed, err := netutils.ParseCIDRSloppy(cidr)
	if err != nil {
		return netip.Prefix{}
	}
	if prefix, err := netip.ParsePrefix(parsed.String()); err == nil && prefix.Addr().Is4() {
		return prefix
	}
	return netip.Prefix{}
}
