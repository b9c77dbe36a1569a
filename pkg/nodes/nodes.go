// Package nodes reads and makes the objects by which a cluster knows lite's machines.
package nodes

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	listers "k8s.io/client-go/listers/core/v1"
)

// Label holds the ID of one of lite's nodes, by which volumes know it under any name.
const Label = "lite.internal/local"

// SimulatedLabel marks a Node on which nothing runs.
const SimulatedLabel = "lite.internal/simulated"

// ErrNameTaken is wrapped by the error of a node whose name is another machine's.
var ErrNameTaken = errors.New("belongs to another machine: pass another --node-name or, if that machine is gone for good, delete its Node")

// Description is what a Node is made from.
type Description struct {
	Name, ID string
	Address  netip.Addr
	// PodCIDR is the pods' range that it would like. With none, upstream's allocator picks one.
	PodCIDR netip.Prefix
	Labels  map[string]string
	Taints  []corev1.Taint
	// Capacity stands until the kubelet reports. With none, a kubelet that starts would fail the pods that it already has.
	Capacity corev1.ResourceList
}

// Object leaves PodCIDR out if a Node of another machine has it.
func (d Description) Object(others listers.NodeLister) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: d.Name, Labels: map[string]string{corev1.LabelHostname: d.Name},
			Annotations: map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
		},
		Spec:   corev1.NodeSpec{Taints: d.Taints},
		Status: corev1.NodeStatus{Addresses: Addresses(d.Name, d.Address), Capacity: d.Capacity, Allocatable: d.Capacity},
	}
	maps.Copy(node.Labels, d.Labels)
	node.Labels[Label] = d.ID
	all, _ := others.List(labels.Everything()) // a cache's cannot fail
	if d.PodCIDR.IsValid() && !slices.ContainsFunc(all, func(other *corev1.Node) bool {
		return other.Labels[Label] != d.ID && PodCIDROf(other).Overlaps(d.PodCIDR)
	}) {
		node.Spec.PodCIDR, node.Spec.PodCIDRs = d.PodCIDR.String(), []string{d.PodCIDR.String()}
	}
	return node
}

// Affinity ties a volume to the node with an ID.
func Affinity(id string) *corev1.VolumeNodeAffinity {
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: Label, Operator: corev1.NodeSelectorOpIn, Values: []string{id}}},
	}}}}
}

// Addresses are those of a Node with a name and an address.
func Addresses(name string, address netip.Addr) []corev1.NodeAddress {
	return []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address.String()}, {Type: corev1.NodeHostName, Address: name}}
}

// List returns the Nodes that lite runs, by name.
func List(cache listers.NodeLister) []*corev1.Node {
	all, _ := cache.List(labels.Everything()) // a cache's cannot fail
	all = slices.DeleteFunc(all, func(n *corev1.Node) bool { return n.Labels[Label] == "" })
	slices.SortFunc(all, func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// PodCIDROf is the zero value until a Node has a range.
func PodCIDROf(node *corev1.Node) netip.Prefix {
	podCIDR, _ := netip.ParsePrefix(node.Spec.PodCIDR)
	return podCIDR
}

// AddressOf is the zero value if a Node has none.
func AddressOf(node *corev1.Node) (address netip.Addr) {
	if i := slices.IndexFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP }); i >= 0 {
		address, _ = netip.ParseAddr(node.Status.Addresses[i].Address)
	}
	return address
}

// ReadyCondition is the zero value for a Node that has not reported yet.
func ReadyCondition(node *corev1.Node) corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }); i >= 0 {
		return node.Status.Conditions[i]
	}
	return corev1.NodeCondition{}
}

// IsReady goes by the Node's condition. One that does not exist is not ready.
func IsReady(node *corev1.Node) bool {
	return node != nil && ReadyCondition(node).Status == corev1.ConditionTrue
}
