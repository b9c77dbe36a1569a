package apiserver

import (
	"net/url"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/util/proxy"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	aggregator "k8s.io/kube-aggregator/pkg/apiserver"
)

// serviceResolver finds the backend of a webhook or an aggregated API.
// Upstream's resolves either cluster IPs and external names, or endpoints; a
// host without a proxy needs external names and endpoints.
type serviceResolver struct {
	services   corelisters.ServiceLister
	slices     proxy.EndpointSliceGetter
	toEndpoint bool
}

func newServiceResolver(
	factory informers.SharedInformerFactory, slices proxy.EndpointSliceGetter, self *url.URL, toEndpoint bool,
) aggregator.ServiceResolver {
	return aggregator.NewLoopbackServiceResolver(serviceResolver{factory.Core().V1().Services().Lister(), slices, toEndpoint}, self)
}

func (r serviceResolver) ResolveEndpoint(namespace, name string, port int32) (*url.URL, error) {
	service, err := r.services.Services(namespace).Get(name)
	if err != nil {
		return nil, err
	}
	if !r.toEndpoint || service.Spec.Type == corev1.ServiceTypeExternalName {
		return proxy.ResolveCluster(r.services, namespace, name, port)
	}
	return proxy.ResolveEndpoint(r.services, r.slices, namespace, name, port)
}
