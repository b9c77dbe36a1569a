package simulated

import (
	"context"
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
)

// recallAddresses keeps the addresses that pods had before a restart.
func (n *Node) recallAddresses() error {
	pods, err := n.informers.Core().V1().Pods().Lister().List(labels.Everything())
	for _, pod := range pods {
		if pod.Spec.NodeName != Name || pod.Spec.HostNetwork || len(pod.Status.PodIPs) == 0 {
			continue
		}
		var addrs []netip.Addr
		for _, ip := range pod.Status.PodIPs {
			if addr, err := netip.ParseAddr(ip.IP); err == nil {
				addrs = append(addrs, addr)
			}
		}
		n.addresses.record(cache.MetaObjectToName(pod), addrs)
	}
	return err
}

// syncPod takes a pod's next step. stopped says that, if it is deleted, it has had its time to stop.
func (n *Node) syncPod(ctx context.Context, name cache.ObjectName, stopped bool) error {
	pod, err := n.informers.Core().V1().Pods().Lister().Pods(name.Namespace).Get(name.Name)
	if apierrors.IsNotFound(err) || (err == nil && pod.Spec.NodeName != Name) {
		n.addresses.release(name)
		return nil
	}
	if err != nil {
		return err
	}
	addrs, err := n.addresses.assign(name)
	if err != nil && pod.DeletionTimestamp == nil {
		return err
	}
	pods := n.client.CoreV1().Pods(name.Namespace)
	if status := nextStatus(pod, n.addresses.host(), addrs, time.Now()); !equality.Semantic.DeepEqual(status, pod.Status) {
		pod = pod.DeepCopy()
		pod.Status = status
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
	if deadline, ok := activeDeadline(pod); ok && !finished(pod) {
		n.queue.AddAfter(task{podKind, name}, time.Until(deadline))
	}
	return nil
}

func (n *Node) namespaceIsGoing(name string) bool {
	namespace, err := n.informers.Core().V1().Namespaces().Lister().Get(name)
	return err != nil || namespace.DeletionTimestamp != nil
}
