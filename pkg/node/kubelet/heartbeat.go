//go:build linux

package kubelet

import (
	"context"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/cache"
)

// Heartbeat keeps the renewals of the node's Lease off the disk, to which they
// would write a hundred megabytes a day. It puts them straight into the cache
// that the node lifecycle controller reads, so a kubelet that falls silent is
// still noticed.
type Heartbeat struct {
	// Leases is that cache.
	Leases cache.Store
	// Stored says, at each renewal, whether anyone outside this process needs to see it.
	Stored func() bool

	last atomic.Pointer[time.Time]
}

// Beating reports whether the kubelet has renewed its Lease within a minute.
func (h *Heartbeat) Beating() bool {
	last := h.last.Load()
	return last != nil && time.Since(*last) < time.Minute
}

type heartbeatClient struct {
	kubernetes.Interface
	heartbeat *Heartbeat
}

func (c heartbeatClient) CoordinationV1() coordination.CoordinationV1Interface {
	return coordinationClient{c.Interface.CoordinationV1(), c.heartbeat}
}

type coordinationClient struct {
	coordination.CoordinationV1Interface
	heartbeat *Heartbeat
}

func (c coordinationClient) Leases(namespace string) coordination.LeaseInterface {
	return leaseClient{c.CoordinationV1Interface.Leases(namespace), c.heartbeat}
}

type leaseClient struct {
	coordination.LeaseInterface
	heartbeat *Heartbeat
}

func (c leaseClient) Create(ctx context.Context, lease *coordinationv1.Lease, o metav1.CreateOptions) (*coordinationv1.Lease, error) {
	c.heartbeat.last.Store(new(time.Now()))
	return c.LeaseInterface.Create(ctx, lease, o)
}

func (c leaseClient) Update(ctx context.Context, lease *coordinationv1.Lease, o metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	h := c.heartbeat
	h.last.Store(new(time.Now()))
	cached, found, err := h.Leases.Get(lease)
	if err != nil || !found || h.Stored() || cached.(*coordinationv1.Lease).ResourceVersion != lease.ResourceVersion {
		return c.LeaseInterface.Update(ctx, lease, o)
	}
	return lease, h.Leases.Update(lease.DeepCopy())
}
