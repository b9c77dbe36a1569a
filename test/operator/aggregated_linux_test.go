package operator

import (
	"context"
	"errors"
	"net"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/openapi"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/sample-apiserver/pkg/apis/wardle"
	sample "k8s.io/sample-apiserver/pkg/apiserver"
	sampleopenapi "k8s.io/sample-apiserver/pkg/generated/openapi"
)

// newAggregatedServer serves upstream's sample types, and asks lite who a
// caller is and what it may do.
func newAggregatedServer(kubeconfig, certDir string) (*genericapiserver.GenericAPIServer, error) {
	config := genericapiserver.NewConfig(sample.Codecs)
	config.EffectiveVersion = compatibility.DefaultBuildEffectiveVersion()
	config.OpenAPIConfig = genericapiserver.DefaultOpenAPIConfig(sampleopenapi.GetOpenAPIDefinitions,
		openapi.NewDefinitionNamer(sample.Scheme))
	config.OpenAPIV3Config = genericapiserver.DefaultOpenAPIV3Config(sampleopenapi.GetOpenAPIDefinitions,
		openapi.NewDefinitionNamer(sample.Scheme))

	serving := options.NewSecureServingOptions().WithLoopback()
	serving.BindAddress, serving.BindPort = net.IPv4(127, 0, 0, 1), 8443
	serving.ServerCert.CertKey = options.CertKey{CertFile: filepath.Join(certDir, "tls.crt"), KeyFile: filepath.Join(certDir, "tls.key")}
	authentication, authorization := options.NewDelegatingAuthenticationOptions(), options.NewDelegatingAuthorizationOptions()
	authentication.RemoteKubeConfigFile, authorization.RemoteKubeConfigFile = kubeconfig, kubeconfig
	if err := serving.ApplyTo(&config.SecureServing, &config.LoopbackClientConfig); err != nil {
		return nil, err
	}
	if err := errors.Join(authentication.ApplyTo(&config.Authentication, config.SecureServing, nil),
		authorization.ApplyTo(&config.Authorization)); err != nil {
		return nil, err
	}
	server, err := config.Complete(nil).New("flunders", genericapiserver.NewEmptyDelegate())
	if err != nil {
		return nil, err
	}
	group := genericapiserver.NewDefaultAPIGroupInfo(wardle.GroupName, sample.Scheme, metav1.ParameterCodec, sample.Codecs)
	group.VersionedResourcesStorageMap["v1alpha1"] = map[string]rest.Storage{"flunders": flunders{}}
	return server, server.InstallAPIGroup(&group)
}

// flunders answers any name with an object that says who asked.
type flunders struct{}

func (flunders) New() runtime.Object     { return &wardle.Flunder{} }
func (flunders) Destroy()                {}
func (flunders) NamespaceScoped() bool   { return true }
func (flunders) GetSingularName() string { return "flunder" }

func (flunders) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	user, _ := request.UserFrom(ctx)
	return &wardle.Flunder{ObjectMeta: metav1.ObjectMeta{
		Name: name, Namespace: request.NamespaceValue(ctx), Annotations: map[string]string{"asked-by": user.GetName()},
	}}, nil
}
