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
	volumeutil "k8s.io/kubernetes/pkg/volume/util"
)

// Label holds the local node's ID, by which volumes know it under any name.
const Label = "lite.internal/local"

// Node is what the Node should be.
type Node struct {
	Name, ID string
	Pods     netip.Prefix
	Address  func() netip.Addr
	// Labels and Taints are given at registration.
	Labels map[string]string
	Taints []corev1.Taint

	Client typed.NodeInterface
	Cache  listers.NodeLister
}

// Sync writes only what differs.
func (n Node) Sync(ctx context.Context) error {
	node, err := n.Cache.Get(n.Name)
	if apierrors.IsNotFound(err) {
		return n.register(ctx)
	} else if err != nil {
		return err
	}
	// A Node's range cannot be changed.
	if node.Spec.PodCIDR != n.Pods.String() {
		return n.Client.Delete(ctx, n.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &node.UID}})
	}
	// The kubelet adds the first if it gets to register. Admission adds the
	// second, and the controller that would remove it may not be selected.
	stale := func(t corev1.Taint) bool {
		return t.Key == cloud.TaintExternalCloudProvider ||
			t.Key == corev1.TaintNodeNotReady && t.Effect == corev1.TaintEffectNoSchedule && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
				return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
			})
	}
	if slices.ContainsFunc(node.Spec.Taints, stale) || node.Labels[Label] != n.ID {
		node = node.DeepCopy()
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, stale)
		metav1.SetMetaDataLabel(&node.ObjectMeta, Label, n.ID)
		if node, err = n.Client.Update(ctx, node, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	if addresses := n.addresses(); !slices.Equal(node.Status.Addresses, addresses) {
		node = node.DeepCopy()
		node.Status.Addresses = addresses
		_, err = n.Client.UpdateStatus(ctx, node, metav1.UpdateOptions{})
	}
	return err
}

func (n Node) addresses() []corev1.NodeAddress {
	return []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: n.Address().String()}, {Type: corev1.NodeHostName, Address: n.Name}}
}

func (n Node) register(ctx context.Context) error {
	// Under an earlier name, the node would keep the range and its pods.
	if err := n.Client.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: Label, FieldSelector: "metadata.name!=" + n.Name}); err != nil {
		return err
	}
	labels := map[string]string{
		Label: n.ID, "node-role.kubernetes.io/control-plane": "",
		corev1.LabelHostname: n.Name, corev1.LabelOSStable: runtime.GOOS, corev1.LabelArchStable: runtime.GOARCH,
	}
	maps.Copy(labels, n.Labels)
	_, err := n.Client.Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: labels, Annotations: map[string]string{volumeutil.ControllerManagedAttachAnnotation: "true"}},
		Spec:       corev1.NodeSpec{PodCIDR: n.Pods.String(), PodCIDRs: []string{n.Pods.String()}, Taints: n.Taints},
		Status:     corev1.NodeStatus{Addresses: n.addresses()},
	}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("registering the node %s: %w", n.Name, err)
	}
	return nil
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
			if reported = true; c.Status != corev1.ConditionTrue {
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
