package apiserver

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/admission"
	registry "k8s.io/apiserver/pkg/registry/generic"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/egressselector"
	"k8s.io/apiserver/pkg/util/proxy"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
	"k8s.io/kubernetes/pkg/capabilities"
	"k8s.io/kubernetes/pkg/controlplane"
	controlplaneapiserver "k8s.io/kubernetes/pkg/controlplane/apiserver"
	kubeadmission "k8s.io/kubernetes/pkg/kubeapiserver/admission"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/server/openapi"
)

// complete adds what is known only at run time, and runs all of upstream's checks.
func complete(ctx context.Context, o Options, deps Dependencies) (options.CompletedOptions, error) {
	s := o.upstream
	address := deps.Listener.Addr().(*net.TCPAddr)
	s.SecureServing.Listener, s.SecureServing.BindAddress, s.SecureServing.BindPort = deps.Listener, address.IP, address.Port
	s.GenericServerRunOptions.AdvertiseAddress = deps.Endpoint().AsSlice()
	if s.GenericServerRunOptions.ExternalHost == "" && address.IP.IsLoopback() {
		s.GenericServerRunOptions.ExternalHost = address.IP.String()
	}
	deps.Datastore.Connect(&s.Etcd.StorageConfig.Transport)

	completed, err := s.Complete(ctx)
	if err != nil {
		return completed, wrongArgs(err)
	}
	return completed, wrongArgs(completed.Validate()...)
}

// chainConfig configures the three servers of the chain.
func (s *Server) chainConfig(o options.CompletedOptions, cfg config.Config, deps Dependencies) (*app.Config, error) {
	generic, storageFactory, err := s.genericConfig(o, cfg, deps)
	if err != nil {
		return nil, wrongArgs(err)
	}
	capabilities.Setup(o.AllowPrivileged, o.MaxConnectionBytesPerSec)

	endpointSlices, err := proxy.NewEndpointSliceIndexerGetter(s.informers.Discovery().V1().EndpointSlices())
	if err != nil {
		return nil, err
	}
	self, err := url.Parse(s.url)
	if err != nil {
		return nil, err
	}
	resolver := newServiceResolver(s.informers, endpointSlices, self, o.EnableAggregatorRouting)
	s.backends.resolver, s.backends.checkDial = resolver, s.CheckDial
	s.backends.watchWebhooks(s.informers)
	kubeInitializers, err := (&kubeadmission.Config{}).New()
	if err != nil {
		return nil, err
	}
	controlPlane, initializers, err := controlplaneapiserver.CreateConfig(o.CompletedOptions, generic,
		s.informers, endpointSlices, storageFactory, resolver, kubeInitializers)
	if err != nil {
		return nil, wrongArgs(err)
	}
	endpoints, err := newEndpointReconciler(s.client, deps.Endpoint, storageFactory, cfg.Datastore.Shared())
	if err != nil {
		return nil, err
	}
	builtIn := &controlplane.Config{ControlPlane: *controlPlane, Extra: controlplane.Extra{
		EndpointReconcilerConfig:  controlplane.EndpointReconcilerConfig{Reconciler: endpoints},
		KubeletClientConfig:       o.KubeletConfig,
		ServiceIPRange:            o.PrimaryServiceClusterIPRange,
		SecondaryServiceIPRange:   o.SecondaryServiceClusterIPRange,
		APIServerServiceIP:        o.APIServerServiceIP,
		APIServerServicePort:      443,
		ServiceNodePortRange:      o.ServiceNodePortRange,
		KubernetesServiceNodePort: o.KubernetesServiceNodePort,
		MasterCount:               1,
	}}
	transport := builtIn.ControlPlane.ProxyTransport
	if s.Dial != nil {
		transport.DialContext = s.Dial
		builtIn.KubeletClientConfig.Lookup = func(egressselector.NetworkContext) (utilnet.DialFunc, error) { return s.Dial, nil }
	}
	if s.CheckDial != nil {
		checkDials(transport, s.CheckDial)
	}
	if generic.EgressSelector != nil {
		builtIn.KubeletClientConfig.Lookup = generic.EgressSelector.Lookup
		if err := dialThrough(generic.EgressSelector, transport); err != nil {
			return nil, wrongArgs(err)
		}
	}

	webhookAuth := webhook.NewDefaultAuthenticationInfoResolverWrapper(transport, generic.EgressSelector,
		generic.LoopbackClientConfig, generic.TracerProvider)
	extensions, err := controlplaneapiserver.CreateAPIExtensionsConfig(*generic, s.informers,
		initializers, o.CompletedOptions, 1, resolver, webhookAuth)
	if err != nil {
		return nil, err
	}
	aggregator, err := controlplaneapiserver.CreateAggregatorConfig(*generic, o.CompletedOptions,
		s.informers, resolver, transport, nil, initializers)
	if err != nil {
		return nil, err
	}
	openapi.ForAggregator(&aggregator.GenericConfig.Config)
	s.addFilters(&aggregator.GenericConfig.Config)

	if len(s.Admission) > 0 {
		for _, chain := range []*admission.Interface{
			&generic.AdmissionControl, &extensions.GenericConfig.AdmissionControl, &aggregator.GenericConfig.AdmissionControl,
		} {
			*chain = admission.NewChainHandler(*chain, admission.NewChainHandler(s.Admission...))
		}
	}
	for _, getter := range []*registry.RESTOptionsGetter{
		&generic.RESTOptionsGetter, &extensions.GenericConfig.RESTOptionsGetter, &aggregator.GenericConfig.RESTOptionsGetter,
	} {
		*getter = s.inProcess(*getter, deps.Datastore, 0)
	}
	// A custom resource's storage is made by its first request. If that is a
	// watch and the cache is not filled, the client is sent away for a second.
	extensions.ExtraConfig.CRDRESTOptionsGetter = s.inProcess(extensions.ExtraConfig.CRDRESTOptionsGetter, deps.Datastore, customCacheWait)
	return &app.Config{Options: o, KubeAPIs: builtIn, ApiExtensions: extensions, Aggregator: aggregator}, nil
}

// addFilters puts lite's filters behind upstream's. Requests pass only those of
// the aggregator, which some feature gates give another set than the rest.
func (s *Server) addFilters(c *genericapiserver.Config) {
	upstream := c.BuildHandlerChainFunc
	c.BuildHandlerChainFunc = func(handler http.Handler, c *genericapiserver.Config) http.Handler {
		handler = s.openAPI.Filter(handler)
		for _, filter := range s.Filters {
			handler = filter(handler)
		}
		handler = upstream(s.writes.filter(handler), c)
		if s.Front != nil {
			handler = s.Front(handler)
		}
		return handler
	}
}

func checkDials(transport *http.Transport, check func(netip.Addr) error) {
	dial := transport.DialContext
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if target, err := netip.ParseAddrPort(address); err == nil {
			if err := check(target.Addr()); err != nil {
				return nil, err
			}
		}
		return dial(ctx, network, address)
	}
}

func dialThrough(selector *egressselector.EgressSelector, transport *http.Transport) error {
	dial, err := selector.Lookup(egressselector.Cluster.AsNetworkContext())
	transport.DialContext = dial
	return err
}
