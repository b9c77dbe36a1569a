package kube

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/version"
)

// clientConfig returns a configuration for one identity at one rate.
func clientConfig(api API, rate config.Rate, user string, groups ...string) *rest.Config {
	c := api.ClientConfig(user, groups...)
	c.QPS, c.Burst = rate.QPS, rate.Burst
	c.ContentType = runtime.ContentTypeProtobuf
	return c
}

// clientBuilder gives each controller the kube-system service account that
// upstream's bootstrap policy binds its role to. The identity is asserted in
// process, or by impersonation, so there is no ServiceAccount object to mint a token from, and no
// token to expire when the clock jumps.
type clientBuilder struct {
	api  API
	rate config.Rate
}

func (b clientBuilder) Config(name string) (*rest.Config, error) { return b.ConfigOrDie(name), nil }

func (b clientBuilder) ConfigOrDie(name string) *rest.Config {
	c := clientConfig(b.api, b.rate, serviceaccount.MakeUsername(metav1.NamespaceSystem, name),
		serviceaccount.MakeGroupNames(metav1.NamespaceSystem)...)
	return withUserAgent(c, "kube-controller-manager", name)
}

func (b clientBuilder) Client(name string) (kubernetes.Interface, error) {
	return kubernetes.NewForConfig(b.ConfigOrDie(name))
}

func (b clientBuilder) ClientOrDie(name string) kubernetes.Interface {
	return kubernetes.NewForConfigOrDie(b.ConfigOrDie(name))
}

func (b clientBuilder) DiscoveryClient(name string) (discovery.DiscoveryInterface, error) {
	return discovery.NewDiscoveryClientForConfig(b.ConfigOrDie(name))
}

func (b clientBuilder) DiscoveryClientOrDie(name string) discovery.DiscoveryInterface {
	return discovery.NewDiscoveryClientForConfigOrDie(b.ConfigOrDie(name))
}

// withUserAgent names the upstream program, since the user agent's first word
// becomes the field manager, and tools know upstream's.
func withUserAgent(c *rest.Config, program, component string) *rest.Config {
	c.UserAgent = program + "/" + version.Kubernetes + " " + component
	return c
}
