package apiserver

import (
	"net"
	"net/netip"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	serverstorage "k8s.io/apiserver/pkg/server/storage"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kubernetes/pkg/apis/core"
	"k8s.io/kubernetes/pkg/controlplane"
	"k8s.io/kubernetes/pkg/controlplane/reconcilers"
)

// newEndpointReconciler keeps the servers' current addresses behind the
// kubernetes Service. Upstream's keep the one that each had at its start.
func newEndpointReconciler(
	client kubernetes.Interface, address func() netip.Addr, stores serverstorage.StorageFactory, peers bool,
) (reconcilers.EndpointReconciler, error) {
	adapter := reconcilers.NewEndpointsAdapter(client.CoreV1(), client.DiscoveryV1())
	if !peers {
		return onlyEndpoint{reconcilers.NewMasterCountEndpointReconciler(1, adapter), address}, nil
	}
	config, err := stores.NewConfig(core.Resource("apiServerIPInfo"), &core.Endpoints{})
	if err != nil {
		return nil, err
	}
	leases, err := reconcilers.NewLeases(config, "/masterleases/", controlplane.DefaultEndpointReconcilerTTL)
	return &leasedEndpoint{EndpointReconciler: reconcilers.NewLeaseEndpointReconciler(adapter, leases), address: address}, err
}

// onlyEndpoint writes only when the address or the port has changed.
type onlyEndpoint struct {
	reconcilers.EndpointReconciler
	address func() netip.Addr
}

func (r onlyEndpoint) ReconcileEndpoints(service string, _ net.IP, ports []corev1.EndpointPort, _ bool) error {
	return r.EndpointReconciler.ReconcileEndpoints(service, r.address().AsSlice(), ports, true)
}

// RemoveEndpoints leaves the endpoint across a restart, as no peer could take
// over. "Not found" is how upstream expects to hear that there was nothing to do.
func (onlyEndpoint) RemoveEndpoints(service string, _ net.IP, _ []corev1.EndpointPort) error {
	return storage.NewKeyNotFoundError(service, 0)
}

// leasedEndpoint renews its address every ten seconds, so that the peers drop it when this server is gone.
type leasedEndpoint struct {
	reconcilers.EndpointReconciler
	address func() netip.Addr
	began   atomic.Bool
}

// ReconcileEndpoints sets the port just once, or servers that disagree would keep changing it.
func (r *leasedEndpoint) ReconcileEndpoints(service string, _ net.IP, ports []corev1.EndpointPort, _ bool) error {
	err := r.EndpointReconciler.ReconcileEndpoints(service, r.address().AsSlice(), ports, !r.began.Load())
	if err == nil {
		r.began.Store(true)
	}
	return err
}

func (r *leasedEndpoint) RemoveEndpoints(service string, _ net.IP, ports []corev1.EndpointPort) error {
	return r.EndpointReconciler.RemoveEndpoints(service, r.address().AsSlice(), ports)
}
