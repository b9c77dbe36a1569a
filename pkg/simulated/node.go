package simulated

import (
	"context"
	"maps"
	"net/netip"
	"runtime"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
	"k8s.io/component-helpers/apimachinery/lease"
	"k8s.io/utils/clock"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/nodes"
	"github.com/lite/lite/pkg/version"
)

const maxPods = 1000

// nodeKey is a node's name among the addresses. No pod is without a namespace.
func nodeKey(name string) cache.ObjectName { return cache.ObjectName{Name: name} }

func (n *Node) declaration(name string) (config.SimulatedNode, bool) {
	if i := slices.IndexFunc(n.declared, func(d config.SimulatedNode) bool { return d.Name == name }); i >= 0 {
		return n.declared[i], true
	}
	return config.SimulatedNode{}, false
}

// syncNode acts as the kubelet of a Node that is declared, or that has the label. It registers a declared one again if it is deleted.
func (n *Node) syncNode(ctx context.Context, name string) error {
	declared, isDeclared := n.declaration(name)
	cached, err := n.informers.Core().V1().Nodes().Lister().Get(name)
	if !isDeclared && (err != nil || cached.Labels[nodes.SimulatedLabel] != "true") {
		n.abandon(name)
		return nil
	}
	addrs, err := n.addresses.assign(nodeKey(name))
	if err != nil {
		return err
	}
	n.adopt(ctx, name)
	client := n.client.CoreV1().Nodes()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := client.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) && isDeclared {
			node, err = client.Create(ctx, n.newNode(declared, addrs), metav1.CreateOptions{})
		}
		if err != nil {
			return err
		}
		if !nodes.IsReady(node) || len(node.Status.Addresses) == 0 {
			setNodeStatus(node, addrs)
			node, err = client.UpdateStatus(ctx, node, metav1.UpdateOptions{})
			if err != nil {
				return err
			}
		}
		next := node.DeepCopy()
		next.Labels = labels.Merge(kubeletLabels(name), node.Labels)
		// Admission puts this on every new node. Left to the lifecycle controller, it would turn the first pods away.
		next.Spec.Taints = slices.DeleteFunc(next.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady })
		if !equality.Semantic.DeepEqual(next, node) {
			_, err = client.Update(ctx, next, metav1.UpdateOptions{})
		}
		return err
	})
}

// adopt starts a node's heartbeat, and looks at the pods that were bound to it before.
func (n *Node) adopt(ctx context.Context, name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.heartbeats[name] != nil {
		return
	}
	ctx, n.heartbeats[name] = context.WithCancel(ctx)
	heartbeat := lease.NewController(clock.RealClock{}, n.client, name, leaseSeconds, nil, leaseRenewal,
		name, corev1.NamespaceNodeLease, nil)
	n.running.Go(func() { heartbeat.Run(ctx) })
	pods, _ := n.informers.Core().V1().Pods().Lister().List(labels.Everything()) // a cache's cannot fail
	for _, pod := range pods {
		if pod.Spec.NodeName == name {
			n.queue.Add(task{podKind, cache.MetaObjectToName(pod)})
		}
	}
}

func (n *Node) abandon(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if stop := n.heartbeats[name]; stop != nil {
		stop()
		delete(n.heartbeats, name)
		n.addresses.release(nodeKey(name))
	}
}

func kubeletLabels(name string) map[string]string {
	return map[string]string{
		nodes.SimulatedLabel:                "true",
		"node-role.kubernetes.io/simulated": "",
		corev1.LabelHostname:                name,
		corev1.LabelOSStable:                "linux",
		corev1.LabelArchStable:              runtime.GOARCH,
	}
}

func (n *Node) newNode(declared config.SimulatedNode, addrs []netip.Addr) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: declared.Name, Labels: labels.Merge(kubeletLabels(declared.Name), declared.Labels)},
		Spec:       corev1.NodeSpec{Taints: declared.Taints},
	}
	setNodeStatus(node, addrs)
	if all, _ := n.informers.Core().V1().Nodes().Lister().List(labels.Everything()); len(all) > 0 || len(n.declared) > 1 {
		return node
	}
	// An only node takes the first share of each range here, which leaves the allocator nothing to race for.
	for _, r := range n.addresses.ranges {
		share := netip.PrefixFrom(r.Addr(), 64)
		if r.Addr().Is4() {
			share = netip.PrefixFrom(r.Addr(), 24)
		}
		node.Spec.PodCIDRs = append(node.Spec.PodCIDRs, share.String())
	}
	node.Spec.PodCIDR = node.Spec.PodCIDRs[0]
	return node
}

// setNodeStatus keeps any capacity that the Node's maker gave it.
func setNodeStatus(node *corev1.Node, addrs []netip.Addr) {
	// Room enough that any chart's requests fit.
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("256"),
		corev1.ResourceMemory:           resource.MustParse("1Ti"),
		corev1.ResourceEphemeralStorage: resource.MustParse("10Ti"),
		corev1.ResourcePods:             *resource.NewQuantity(maxPods, resource.DecimalSI),
	}
	status := &node.Status
	maps.Copy(capacity, status.Capacity)
	allocatable := capacity.DeepCopy()
	maps.Copy(allocatable, status.Allocatable)
	status.Capacity, status.Allocatable, status.Conditions, status.Addresses = capacity, allocatable, nodeConditions(), nil
	status.NodeInfo = corev1.NodeSystemInfo{
		KubeletVersion: version.Kubernetes, OperatingSystem: "linux", Architecture: runtime.GOARCH,
		OSImage: "simulated by lite", ContainerRuntimeVersion: "simulated://" + version.Lite(),
	}
	for _, addr := range addrs {
		status.Addresses = append(status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: addr.String()})
	}
	status.Addresses = append(status.Addresses, corev1.NodeAddress{Type: corev1.NodeHostName, Address: node.Name})
}

func nodeConditions() []corev1.NodeCondition {
	now := metav1.Now()
	condition := func(kind corev1.NodeConditionType, status corev1.ConditionStatus) corev1.NodeCondition {
		return corev1.NodeCondition{
			Type: kind, Status: status, LastHeartbeatTime: now, LastTransitionTime: now,
			Reason: "Simulated", Message: "lite simulates this node: no container runs on it",
		}
	}
	return []corev1.NodeCondition{
		condition(corev1.NodeMemoryPressure, corev1.ConditionFalse),
		condition(corev1.NodeDiskPressure, corev1.ConditionFalse),
		condition(corev1.NodePIDPressure, corev1.ConditionFalse),
		condition(corev1.NodeReady, corev1.ConditionTrue),
	}
}
