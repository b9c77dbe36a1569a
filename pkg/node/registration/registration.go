// Package registration keeps the local node's Node in the cluster, with its
// current address. The kubelet would register just once, and find an address
// only with DNS or a default route.
package registration

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"runtime"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	listers "k8s.io/client-go/listers/core/v1"
	cloud "k8s.io/cloud-provider/api"

	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/pkg/nodes"
)

// Node is what the Node should be.
type Node struct {
	Name, ID string
	Address  func() netip.Addr
	// PodCIDR, Labels, Taints and Capacity are given at registration.
	PodCIDR  func() netip.Prefix
	Labels   map[string]string
	Taints   []corev1.Taint
	Capacity func() corev1.ResourceList
	// Marks may be nil.
	Marks *Marks
	// Peers is set if a Node of this name may be another server's.
	Peers bool

	Client typed.NodeInterface
	Cache  listers.NodeLister
}

// Platform holds the labels that the scheduler needs before the kubelet has set them.
func Platform(more map[string]string) map[string]string {
	labels := map[string]string{corev1.LabelOSStable: runtime.GOOS, corev1.LabelArchStable: runtime.GOARCH}
	maps.Copy(labels, more)
	return labels
}

// Sync is for a server's own node, and writes only what differs.
func (n Node) Sync(ctx context.Context) error {
	node, err := n.Cache.Get(n.Name)
	if apierrors.IsNotFound(err) {
		node, err = n.register(ctx)
	}
	if err != nil {
		return err
	}
	if id := node.Labels[nodes.Label]; node.Annotations[join.KeyAnnotation] != "" || n.Peers && id != "" && id != n.ID {
		return fmt.Errorf("the node name %s %w", n.Name, nodes.ErrNameTaken)
	}
	// The kubelet adds the first if it gets to register. Admission adds the
	// second, and the controller that would remove it may not be selected.
	stale := func(t corev1.Taint) bool {
		return t.Key == cloud.TaintExternalCloudProvider ||
			t.Key == corev1.TaintNodeNotReady && t.Effect == corev1.TaintEffectNoSchedule && nodes.IsReady(node)
	}
	labels, taints := n.Marks.Onto(node.Labels, node.Spec.Taints)
	if slices.ContainsFunc(taints, stale) || labels[nodes.Label] != n.ID ||
		!maps.Equal(labels, node.Labels) || !slices.Equal(taints, node.Spec.Taints) {
		node = node.DeepCopy()
		node.Labels, node.Spec.Taints = labels, taints
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, stale)
		metav1.SetMetaDataLabel(&node.ObjectMeta, nodes.Label, n.ID)
		node, err = n.Client.Update(ctx, node, metav1.UpdateOptions{})
		if err != nil {
			return err
		}
	}
	n.Marks.forget()
	return n.setAddress(ctx, node)
}

// SyncAddress is for an agent, whose Node a server makes.
func (n Node) SyncAddress(ctx context.Context) error {
	if node, err := n.Cache.Get(n.Name); err == nil {
		return n.setAddress(ctx, node)
	}
	return nil
}

func (n Node) setAddress(ctx context.Context, node *corev1.Node) (err error) {
	wanted := nodes.Addresses(n.Name, n.Address())
	if nodes.PublicAddressOf(node).IsValid() {
		wanted = append(wanted, corev1.NodeAddress{Type: nodes.TunnelAddressType, Address: nodes.TunnelAddress(n.ID).String()})
	}
	if !slices.Equal(node.Status.Addresses, wanted) {
		node = node.DeepCopy()
		node.Status.Addresses = wanted
		_, err = n.Client.UpdateStatus(ctx, node, metav1.UpdateOptions{})
	}
	return err
}

func (n Node) register(ctx context.Context) (*corev1.Node, error) {
	// Under an earlier name, the node would keep the range and its pods.
	if err := n.Client.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{
		LabelSelector: nodes.Label + "=" + n.ID, FieldSelector: "metadata.name!=" + n.Name,
	}); err != nil {
		return nil, err
	}
	labels := Platform(n.Labels)
	labels["node-role.kubernetes.io/control-plane"] = ""
	wanted := nodes.Description{
		Name: n.Name, ID: n.ID, Address: n.Address(), PodCIDR: n.PodCIDR(), Labels: labels, Taints: n.Taints, Capacity: n.Capacity(),
	}
	wanted.Labels, wanted.Taints = n.Marks.all().Onto(wanted.Labels, wanted.Taints)
	node, err := n.Client.Create(ctx, wanted.Object(n.Cache), metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		node, err = n.Client.Get(ctx, n.Name, metav1.GetOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("registering the node %s: %w", n.Name, err)
	}
	return node, nil
}

// Problems lists what the Node's conditions say is wrong.
func (n Node) Problems() (problems []string) {
	node, err := n.Cache.Get(n.Name)
	if err != nil {
		return []string{fmt.Sprintf("the node %s is not registered: see lite's log", n.Name)}
	}
	reported := false
	for _, c := range node.Status.Conditions {
		switch c.Type {
		case corev1.NodeReady:
			reported = true
			if c.Status != corev1.ConditionTrue {
				problems = append(problems, fmt.Sprintf("the node %s is not ready: %s", n.Name, c.Message))
			}
		case corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure:
			if c.Status == corev1.ConditionTrue {
				problems = append(problems, fmt.Sprintf("the node %s has %s, and evicts pods: free some, or run less", n.Name, c.Type))
			}
		}
	}
	if !reported {
		problems = append(problems, fmt.Sprintf("the kubelet has not yet reported on the node %s: if this lasts, see lite's log", n.Name))
	}
	return problems
}
