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
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/union"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datastore/etcdapi"
	"github.com/lite/lite/pkg/memory"
	"github.com/lite/lite/pkg/ondemand"
	"github.com/lite/lite/pkg/server/direct"
	"github.com/lite/lite/pkg/server/loopback"
	"github.com/lite/lite/pkg/server/openapi"
	"github.com/lite/lite/pkg/upstream"
)

const (
	// OwnPrefix starts the paths of lite's own endpoints. They are authenticated
	// and authorized as non-resource URLs, and have no time limit.
	OwnPrefix = "/lite/"

	watchGrace      = 200 * time.Millisecond
	connectionGrace = 400 * time.Millisecond
)

// Dependencies are what the API server needs from the steps before it.
type Dependencies struct {
	Listener net.Listener
	// Endpoint returns the address to publish for the kubernetes Service.
	Endpoint  func() netip.Addr
	Datastore Datastore
	// Transformers encrypt resources at rest. Nil leaves that to upstream's flags.
	Transformers value.ResourceTransformers
	// Own serves the paths under OwnPrefix.
	Own http.Handler
	// Readiness is what /readyz asks of the rest of lite.
	Readiness []healthz.HealthChecker
}

// Extensions are what features add to the API server.
type Extensions struct {
	// Front, if set, sees every request before it is authenticated.
	Front func(http.Handler) http.Handler
	// Filters see every request once it is authorized.
	Filters []func(http.Handler) http.Handler
	// Admission comes after upstream's plugins.
	Admission []admission.Interface
	// CheckDial, if set, can refuse a connection to a pod, a Service or a webhook.
	CheckDial func(netip.Addr) error
	// Authorizers are asked when the configured ones have no opinion.
	Authorizers []union.NamedAuthorizer
	// Dial, if set, makes the connections to kubelets, pods and Services, unless the user has configured an egress selector.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Groups are served beside the built-in ones.
	Groups []Group
	// Roles and Bindings are kept beside the built-in ones.
	Roles    []rbacv1.ClusterRole
	Bindings []rbacv1.ClusterRoleBinding
}

// Group makes an API group from the server's own client and informers.
type Group func(kubernetes.Interface, informers.SharedInformerFactory) *genericapiserver.APIGroupInfo

// Server is the API server.
type Server struct {
	// Extensions may be added to until Build.
	Extensions

	url       string
	loopback  *loopback.Loopback
	self      *rest.Config
	client    kubernetes.Interface
	informers informers.SharedInformerFactory
	openAPI   *openapi.Documents
	writes    writeTracker
	backends  backends
	local     *localStore // nil on a shared datastore
	memory    *memoryGuard
	run       func(context.Context) error
}

// New returns a server that this host will reach at url. It can already hand out clients and informers.
// local is the datastore, if no other process uses it.
func New(url string, local *etcdapi.Server, tuner *memory.Tuner) *Server {
	s := &Server{url: url, loopback: loopback.New(url), memory: &memoryGuard{tuner: tuner}}
	if local != nil {
		s.local = newLocalStore(local)
		s.Filters = append(s.Filters, s.memory.filter, direct.NoteView)
	}
	s.self = s.loopback.Config(user.APIServerUser, user.SystemPrivilegedGroup)
	s.self.ContentType = runtime.ContentTypeProtobuf
	s.client = kubernetes.NewForConfigOrDie(s.self)
	newPlain := func() informers.SharedInformerFactory {
		return informers.NewSharedInformerFactoryWithOptions(s.client, informerResync, informers.WithTransform(upstream.DropSecretData))
	}
	s.informers = withoutSecrets{s.Kinds().Factory(newPlain(), newPlain)}
	return s
}

// Kinds knows which kinds are empty. It is nil on a shared datastore.
func (s *Server) Kinds() *ondemand.Kinds {
	if s.local == nil {
		return nil
	}
	return s.local.kinds
}

// Build makes the chain. Nothing is served before Run.
func (s *Server) Build(ctx context.Context, o Options, deps Dependencies) error {
	completed, err := complete(ctx, o, deps)
	if err != nil {
		return err
	}
	chainConfig, err := s.chainConfig(completed, o.cfg, deps)
	if err != nil {
		return err
	}
	if err := replaceBootstrap(chainConfig.KubeAPIs.ControlPlane.Generic, s.client, s.informers, s.Extensions); err != nil {
		return err
	}
	completedConfig, err := chainConfig.Complete()
	if err != nil {
		return err
	}
	chain, err := app.CreateServerChain(completedConfig)
	if err != nil {
		return err
	}
	generic := chain.GenericAPIServer
	generic.ShutdownTimeout = connectionGrace
	generic.Handler.NonGoRestfulMux.UnlistedHandlePrefix(OwnPrefix, deps.Own)
	if err := generic.AddReadyzChecks(deps.Readiness...); err != nil {
		return err
	}
	s.backends.apiServices = chain.APIRegistrationInformers.Apiregistration().V1().APIServices().Lister()
	if s.local != nil {
		if err := s.local.follow(chain.APIRegistrationInformers.Apiregistration().V1().APIServices()); err != nil {
			return err
		}
	}
	for _, group := range s.Groups {
		if err := generic.NextDelegate().(*genericapiserver.GenericAPIServer).InstallAPIGroup(group(s.client, s.informers)); err != nil {
			return err
		}
	}
	if err := s.openAPI.Install(chain); err != nil {
		return err
	}
	prepared, err := chain.PrepareRun()
	if err != nil {
		return err
	}
	s.run = func(ctx context.Context) error {
		s.loopback.Serve(generic.Handler)
		return prepared.Run(ctx)
	}
	return nil
}

// Run serves until ctx ends.
func (s *Server) Run(ctx context.Context) error { return s.run(ctx) }

// ClientConfig returns an unthrottled, in-process client configuration for a user.
func (s *Server) ClientConfig(user string, groups ...string) *rest.Config {
	return s.loopback.Config(user, groups...)
}

// Informers are those that admission and authorization read. Others share them.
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
