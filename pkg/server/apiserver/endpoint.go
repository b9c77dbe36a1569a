package apiserver

import (
	"net"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kubernetes/pkg/controlplane/reconcilers"
)

// endpointReconciler keeps exactly one, current endpoint behind the kubernetes
// Service. Upstream's default renews a lease every ten seconds; this one
// writes only when the address or the port has changed.
type endpointReconciler struct {
	reconcilers.EndpointReconciler
	address func() netip.Addr
}

func newEndpointReconciler(client kubernetes.Interface, address func() netip.Addr) reconcilers.EndpointReconciler {
	adapter := reconcilers.NewEndpointsAdapter(client.CoreV1(), client.DiscoveryV1())
	return endpointReconciler{reconcilers.NewMasterCountEndpointReconciler(1, adapter), address}
}

func (r endpointReconciler) ReconcileEndpoints(service string, _ net.IP, ports []corev1.EndpointPort, _ bool) error {
	return r.EndpointReconciler.ReconcileEndpoints(service, r.address().AsSlice(), ports, true)
}

// RemoveEndpoints leaves the endpoint across a restart, as no peer could take
// over. "Not found" is how upstream expects to hear that there was nothing to do.
func (endpointReconciler) RemoveEndpoints(service string, _ net.IP, _ []corev1.EndpointPort) error {
	return storage.NewKeyNotFoundError(service, 0)
}
