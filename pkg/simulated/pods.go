package simulated

import (
	"context"
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"github.com/lite/lite/pkg/nodes"
)

// recallAddresses keeps the addresses that nodes and pods had before a restart.
func (n *Node) recallAddresses() {
	record := func(name cache.ObjectName, texts []string) {
		var addrs []netip.Addr
		for _, text := range texts {
			if addr, err := netip.ParseAddr(text); err == nil {
				addrs = append(addrs, addr)
			}
		}
		if len(addrs) > 0 {
			n.addresses.record(name, addrs)
		}
	}
	core := n.informers.Core().V1()
	simulated, _ := core.Nodes().Lister().List(labels.SelectorFromSet(labels.Set{nodes.SimulatedLabel: "true"})) // a cache's cannot fail
	for _, node := range simulated {
		var texts []string
		for _, address := range node.Status.Addresses {
			texts = append(texts, address.Address)
		}
		record(nodeKey(node.Name), texts)
	}
	pods, _ := core.Pods().Lister().List(labels.Everything())
	for _, pod := range pods {
		_, known := n.addresses.lookup(nodeKey(pod.Spec.NodeName))
		if _, declared := n.declaration(pod.Spec.NodeName); !known && !declared || pod.Spec.HostNetwork {
			continue
		}
		var texts []string
		for _, ip := range pod.Status.PodIPs {
			texts = append(texts, ip.IP)
		}
		record(cache.MetaObjectToName(pod), texts)
	}
}

// syncPod takes a pod's next step. stopped says that, if it is deleted, it has had its time to stop.
func (n *Node) syncPod(ctx context.Context, name cache.ObjectName, stopped bool) error {
	pod, err := n.informers.Core().V1().Pods().Lister().Pods(name.Namespace).Get(name.Name)
	var host []netip.Addr
	if err == nil {
		host, _ = n.addresses.lookup(nodeKey(pod.Spec.NodeName))
	}
	if host == nil {
		n.addresses.release(name)
		n.events.forget(name)
		return nil
	}
	addrs, err := n.addresses.assign(name)
	if err != nil && pod.DeletionTimestamp == nil {
		return err
	}
	now := time.Now().Truncate(time.Second) // as the API stores it
	var found faults
	if !finished(pod.Status) && !scriptOf(pod, now).ending {
		found, err = findFaults(ctx, n.client.CoreV1(), pod)
		if err != nil {
			return err
		}
	}
	step, pods := nextStep(pod, found, host, addrs, now), n.client.CoreV1().Pods(name.Namespace)
	n.events.report(pod, step.warnings)
	if !equality.Semantic.DeepEqual(step.status, pod.Status) {
		pod = pod.DeepCopy()
		pod.Status = step.status
		// The update's own event brings the next step.
		_, err := pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		return err
	}
	if pod.DeletionTimestamp != nil {
		if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace == 0 {
			return nil // only finalizers are left
		}
		if !stopped && !n.namespaceIsGoing(name.Namespace) {
			n.queue.AddAfter(task{stoppedPodKind, name}, stopTime)
			return nil
		}
		options := metav1.NewDeleteOptions(0)
		options.Preconditions = metav1.NewUIDPreconditions(string(pod.UID))
		return pods.Delete(ctx, pod.Name, *options)
	}
	if !step.wake.IsZero() {
		n.queue.AddAfter(task{podKind, name}, time.Until(step.wake))
	}
	return nil
}

func (n *Node) namespaceIsGoing(name string) bool {
	namespace, err := n.informers.Core().V1().Namespaces().Lister().Get(name)
	return err != nil || namespace.DeletionTimestamp != nil
}
