package apiserver

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/runtime/serializer/cbor"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authorization/union"
	"k8s.io/apiserver/pkg/endpoints/discovery/aggregated"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/features"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/filters"
	serverstorage "k8s.io/apiserver/pkg/server/storage"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/controlplane"
	controlplaneapiserver "k8s.io/kubernetes/pkg/controlplane/apiserver"
	"k8s.io/kubernetes/pkg/kubeapiserver"
	rbacrest "k8s.io/kubernetes/pkg/registry/rbac/rest"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/server/openapi"
	"github.com/lite/lite/pkg/version"
)

// informerResync is the controller manager's period. The API server's own, ten
// minutes, would wake every controller for every object that often.
const informerResync = 12 * time.Hour

// genericConfig stands in for upstream's BuildGenericConfig, which builds its
// clients on a TLS loopback connection and offers no hook to change that.
func (s *Server) genericConfig(
	o options.CompletedOptions, cfg config.Config, deps Dependencies,
) (*genericapiserver.Config, *serverstorage.DefaultStorageFactory, error) {
	c := genericapiserver.NewConfig(codecs())
	c.MergedResourceConfig = controlplane.DefaultAPIResourceConfigSource()
	c.AggregatedDiscoveryGroupManager = aggregated.NewResourceManager("apis")
	c.LongRunningFunc = longRunning
	c.ResourceTransformers = deps.Transformers
	s.openAPI = openapi.New(c,
		fmt.Sprint(version.Lite(), version.Kubernetes, cfg.APIServerArgs, cfg.ControllerManagerArgs, cfg.SchedulerArgs))

	c.LoopbackClientConfig = s.self

	var storage *serverstorage.DefaultStorageFactory
	for _, apply := range []func() error{
		func() error { return o.GenericServerRunOptions.ApplyTo(c) },
		func() error { return o.SecureServing.SecureServingOptions.ApplyTo(&c.SecureServing) },
		func() error { return o.Features.ApplyTo(c, s.client, s.informers) },
		func() error { return o.APIEnablement.ApplyTo(c, c.MergedResourceConfig, legacyscheme.Scheme) },
		func() error { return o.EgressSelector.ApplyTo(c) },
		func() error { return o.Traces.ApplyTo(c.EgressSelector, c) },
		func() (err error) { storage, err = applyStorage(o, c); return err },
		func() error { return s.applyAuthentication(o, cfg, c) },
		func() error { return s.applyAuthorization(o, c) },
		func() error { return o.Audit.ApplyTo(c) },
	} {
		if err := apply(); err != nil {
			return nil, nil, err
		}
	}
	return c, storage, nil
}

func codecs() serializer.CodecFactory {
	if utilfeature.DefaultFeatureGate.Enabled(features.CBORServingAndStorage) {
		return serializer.NewCodecFactory(legacyscheme.Scheme, serializer.WithSerializer(cbor.NewSerializerInfo))
	}
	return legacyscheme.Codecs
}

var streams = filters.BasicLongRunningRequestCheck(sets.NewString("watch", "proxy"),
	sets.NewString("attach", "exec", "proxy", "log", "portforward"))

func longRunning(r *http.Request, info *request.RequestInfo) bool {
	return streams(r, info) || strings.HasPrefix(info.Path, OwnPrefix)
}

func applyStorage(o options.CompletedOptions, c *genericapiserver.Config) (*serverstorage.DefaultStorageFactory, error) {
	o.Etcd.StorageConfig.Transport.TracerProvider = c.TracerProvider
	factoryConfig := kubeapiserver.NewStorageFactoryConfigEffectiveVersion(c.EffectiveVersion)
	factoryConfig.APIResourceConfig = c.MergedResourceConfig
	factoryConfig.DefaultResourceEncoding.SetEffectiveVersion(c.EffectiveVersion)
	factory, err := factoryConfig.Complete(o.Etcd).New()
	if err != nil {
		return nil, err
	}
	factory.StorageConfig.StorageObjectCountTracker = c.StorageObjectCountTracker
	return factory, o.Etcd.ApplyWithStorageFactoryTo(factory, c)
}

func (s *Server) applyAuthorization(o options.CompletedOptions, c *genericapiserver.Config) (err error) {
	var rbac bool
	c.Authorization.Authorizer, c.RuleResolver, rbac, err = controlplaneapiserver.BuildAuthorizer(
		wait.ContextForChannel(c.DrainedNotify()), o.CompletedOptions, c.EgressSelector, c.APIServerID, s.informers)
	if !rbac {
		c.DisabledPostStartHooks.Insert(rbacrest.PostStartHookName)
	}
	if err == nil && len(s.Authorizers) > 0 {
		configured := union.NamedAuthorizer{AuthorizerName: "configured", Authorizer: c.Authorization.Authorizer}
		c.Authorization.Authorizer, err = union.New(append([]union.NamedAuthorizer{configured}, s.Authorizers...)...)
	}
	return err
}
