//go:build linux

package kubelet

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	// Leases is that cache, or nil if it is not in this process.
	Leases cache.Store
	// Stored says, at each renewal, whether anyone outside this process needs to see it.
	Stored func() bool
	// OnFailure, if set, is called when renewals keep failing.
	OnFailure func()
	Kubelet   *Handle

	last atomic.Pointer[time.Time]

	mu      sync.Mutex
	renewed time.Time
}

// advance returns a time that is later than every renewal so far, and is at itself unless the clock has gone back.
// The node lifecycle controller takes no other for a sign of life.
func (h *Heartbeat) advance(at *metav1.MicroTime) *metav1.MicroTime {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.renewed = h.renewed.Add(time.Microsecond)
	if at != nil && at.After(h.renewed) {
		h.renewed = at.Truncate(time.Microsecond) // as it is stored, and with no monotonic reading
	}
	return &metav1.MicroTime{Time: h.renewed}
}

// Renew renews the Lease for a kubelet that has not started.
func (h *Heartbeat) Renew(ctx context.Context, leases coordination.LeaseInterface, node string) error {
	lease, err := leases.Get(ctx, node, metav1.GetOptions{})
	if err != nil {
		return err
	}
	h.advance(lease.Spec.RenewTime)
	lease.Spec.RenewTime = h.advance(new(metav1.NowMicro()))
	_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	return err
}

// Stuck is how long the kubelet's main loop, which comes round every second, has not done so. The Lease is renewed regardless.
func (h *Heartbeat) Stuck() time.Duration {
	if k := h.Kubelet.started(); k != nil {
		return time.Since(k.LatestLoopEntryTime())
	}
	return 0
}

// Beating reports whether the kubelet has tried to renew its Lease within a minute.
func (h *Heartbeat) Beating() bool {
	last := h.last.Load()
	return last != nil && time.Since(*last) < time.Minute
}

func (h *Heartbeat) failed() {
	if h.OnFailure != nil {
		h.OnFailure()
	}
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

// Get comes before a Create, and is all that a kubelet tries while no server answers.
func (c leaseClient) Get(ctx context.Context, name string, o metav1.GetOptions) (*coordinationv1.Lease, error) {
	c.heartbeat.last.Store(new(time.Now()))
	lease, err := c.LeaseInterface.Get(ctx, name, o)
	if err == nil {
		c.heartbeat.advance(lease.Spec.RenewTime)
	} else if !apierrors.IsNotFound(err) {
		c.heartbeat.failed() // upstream reports only failed updates
	}
	return lease, err
}

func (c leaseClient) Create(ctx context.Context, lease *coordinationv1.Lease, o metav1.CreateOptions) (*coordinationv1.Lease, error) {
	return c.LeaseInterface.Create(ctx, c.heartbeat.stamped(lease), o)
}

func (h *Heartbeat) stamped(lease *coordinationv1.Lease) *coordinationv1.Lease {
	lease = lease.DeepCopy()
	lease.Spec.RenewTime = h.advance(lease.Spec.RenewTime)
	return lease
}

func (c leaseClient) Update(ctx context.Context, lease *coordinationv1.Lease, o metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	h := c.heartbeat
	h.last.Store(new(time.Now()))
	lease = h.stamped(lease)
	if h.Leases == nil || h.Stored() {
		return c.LeaseInterface.Update(ctx, lease, o)
	}
	cached, found, err := h.Leases.Get(lease)
	if err != nil || !found || cached.(*coordinationv1.Lease).ResourceVersion != lease.ResourceVersion {
		return c.LeaseInterface.Update(ctx, lease, o)
	}
	return lease, h.Leases.Update(lease.DeepCopy())
}
