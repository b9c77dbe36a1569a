// Package apiserver composes upstream's API server chain: the aggregator, then
// the built-in groups, then custom resources.
package apiserver

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/server/loopback"
	"github.com/lite/lite/pkg/server/openapi"
)

const (
	// OwnPrefix starts the paths of lite's own endpoints. They are authenticated
	// and authorized as non-resource URLs, and have no time limit.
	OwnPrefix = "/lite/"

	watchGrace      = 200 * time.Millisecond
	connectionGrace = 400 * time.Millisecond
)

// Parts are what the API server needs from the rest of lite.
type Parts struct {
	Listener net.Listener
	URL      string // how this host reaches Listener
	// Endpoint returns the address to publish for the kubernetes Service.
	Endpoint  func() netip.Addr
	Datastore Datastore
	// Transformers encrypt resources at rest. Nil leaves that to upstream's flags.
	Transformers value.ResourceTransformers
	// Own serves the paths under OwnPrefix.
	Own http.Handler
	// Filter, if set, sees every request once it is authorized.
	Filter func(http.Handler) http.Handler
	// Admission, if set, comes after upstream's plugins.
	Admission admission.Interface
	// CheckDial, if set, can refuse a connection to a pod, a Service or a webhook.
	CheckDial func(netip.Addr) error
	// Readiness is what /readyz asks of lite's other parts.
	Readiness []Readiness
	// Group, if set, is served beside the built-in ones.
	Group Group
	// Authenticate, if set, has the last word on who a client from outside is.
	Authenticate func(authenticator.Request, corelisters.NodeLister) authenticator.Request
	// Roles and Bindings are kept beside the built-in ones.
	Roles    []rbacv1.ClusterRole
	Bindings []rbacv1.ClusterRoleBinding
}

// Group makes an API group from the server's own client and informers.
type Group func(kubernetes.Interface, informers.SharedInformerFactory) *genericapiserver.APIGroupInfo

// Server is the API server.
type Server struct {
	loopback  *loopback.Loopback
	client    kubernetes.Interface
	informers informers.SharedInformerFactory
	openAPI   *openapi.Documents
	writes    writeTracker
	backends  backends
	run       func(context.Context) error
}

// New builds the chain. Nothing is served before Run.
func New(ctx context.Context, o Options, parts Parts) (*Server, error) {
	s := &Server{loopback: loopback.New(parts.URL)}
	completed, err := complete(ctx, o, parts)
	if err != nil {
		return nil, err
	}
	chainConfig, err := s.chainConfig(completed, o.cfg, parts)
	if err != nil {
		return nil, err
	}
	if err := replaceBootstrap(chainConfig.KubeAPIs.ControlPlane.Generic, s.client, s.informers, parts); err != nil {
		return nil, err
	}
	completedConfig, err := chainConfig.Complete()
	if err != nil {
		return nil, err
	}
	chain, err := app.CreateServerChain(completedConfig)
	if err != nil {
		return nil, err
	}
	generic := chain.GenericAPIServer
	generic.ShutdownTimeout = connectionGrace
	generic.Handler.NonGoRestfulMux.UnlistedHandlePrefix(OwnPrefix, parts.Own)
	if err := generic.AddReadyzChecks(ReadyzChecks(parts.Readiness)...); err != nil {
		return nil, err
	}
	s.backends.apiServices = chain.APIRegistrationInformers.Apiregistration().V1().APIServices().Lister()
	if parts.Group != nil {
		if err := generic.NextDelegate().(*genericapiserver.GenericAPIServer).InstallAPIGroup(parts.Group(s.client, s.informers)); err != nil {
			return nil, err
		}
	}
	if err := s.openAPI.Install(chain); err != nil {
		return nil, err
	}
	prepared, err := chain.PrepareRun()
	if err != nil {
		return nil, err
	}
	s.run = func(ctx context.Context) error {
		s.loopback.Serve(generic.Handler)
		return prepared.Run(ctx)
	}
	return s, nil
}

// Run serves until ctx ends.
func (s *Server) Run(ctx context.Context) error { return s.run(ctx) }

// ClientConfig returns an unthrottled, in-process client configuration for a user.
func (s *Server) ClientConfig(user string, groups ...string) *rest.Config {
	return s.loopback.Config(user, groups...)
}

// Informers are those that admission and authorization read. Other parts share them.
func (s *Server) Informers() informers.SharedInformerFactory { return s.informers }

// AwaitWrites returns once every request that was writing to the namespace
// at the time of the call has ended.
func (s *Server) AwaitWrites(ctx context.Context, namespace string) error {
	return s.writes.await(ctx, namespace)
}

// wrongArgs marks errors that only the user's arguments can cause.
func wrongArgs(errs ...error) error {
	var problems config.Problems
	problems.Add("kube-apiserver-arg", errors.Join(errs...))
	return problems.Err()
}
