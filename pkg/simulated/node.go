package simulated

import (
	"context"
	"net/netip"
	"runtime"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/lite/lite/pkg/nodes"
	"github.com/lite/lite/pkg/version"
)

const maxPods = 1000

// syncNode registers the Node, and again if it is deleted or marked unready.
func (n *Node) syncNode(ctx context.Context) error {
	nodes := n.client.CoreV1().Nodes()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := nodes.Get(ctx, Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			node, err = nodes.Create(ctx, n.newNode(), metav1.CreateOptions{})
		}
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}) {
			node.Status.Conditions = nodeConditions()
			if node, err = nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{}); err != nil {
				return err
			}
		}
		// Admission puts this on every new node. Left to the lifecycle controller,
		// it would turn the first pods away.
		notReady := func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady }
		if slices.ContainsFunc(node.Spec.Taints, notReady) {
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, notReady)
			_, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
		}
		return err
	})
}

func (n *Node) newNode() *corev1.Node {
	// Room enough that any chart's requests fit.
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("256"),
		corev1.ResourceMemory:           resource.MustParse("1Ti"),
		corev1.ResourceEphemeralStorage: resource.MustParse("10Ti"),
		corev1.ResourcePods:             *resource.NewQuantity(maxPods, resource.DecimalSI),
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: Name, Labels: map[string]string{
			nodes.SimulatedLabel:                "true",
			"node-role.kubernetes.io/simulated": "",
			corev1.LabelHostname:                Name,
			corev1.LabelOSStable:                "linux",
			corev1.LabelArchStable:              runtime.GOARCH,
		}},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: capacity, Conditions: nodeConditions(),
			NodeInfo: corev1.NodeSystemInfo{
				KubeletVersion: version.Kubernetes, OperatingSystem: "linux", Architecture: runtime.GOARCH,
				OSImage: "simulated by lite", ContainerRuntimeVersion: "simulated://" + version.Lite(),
			},
		},
	}
	// Taking the first share of each range here leaves the allocator nothing to race for.
	for _, r := range n.addresses.ranges {
		share := netip.PrefixFrom(r.Addr(), 64)
		if r.Addr().Is4() {
			share = netip.PrefixFrom(r.Addr(), 24)
		}
		node.Spec.PodCIDRs = append(node.Spec.PodCIDRs, share.String())
	}
	node.Spec.PodCIDR = node.Spec.PodCIDRs[0]
	for _, addr := range n.addresses.host() {
		node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: addr.String()})
	}
	node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeHostName, Address: Name})
	return node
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
