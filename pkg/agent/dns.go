//go:build linux

package agent

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/node/dns"
	"github.com/lite/lite/pkg/node/host"
	"github.com/lite/lite/pkg/oneobject"
	"github.com/lite/lite/pkg/status"
	"github.com/lite/lite/pkg/wellknown"
)

func newResolvConf(_ context.Context, env env) (lifecycle.Service, error) {
	file := dns.ResolvConf{Path: host.ResolvConf}
	// Another DNS would be among the pods that get this file, and must not ask itself.
	if env.cfg.Runs(config.FeatureDNS) {
		file.Fallback = env.cfg.DNSAddress()
	}
	return lifecycle.Service{Run: func(ctx context.Context) error {
		file.Run(ctx, env.Log)
		return nil
	}}, file.Write()
}

func newDNS(ctx context.Context, env env) (lifecycle.Service, error) {
	server := &dns.Server{
		Zone: dns.Zone{
			Domain: env.cfg.ClusterDomain, Ranges: []netip.Prefix{env.network.Cluster, env.network.Services},
			Services: env.Informers.Core().V1().Services().Lister(), Slices: env.Informers.Discovery().V1().EndpointSlices().Lister(),
		},
		Upstreams: func() []netip.AddrPort { return dns.HostUpstreams(env.cfg.DNSAddress()) },
		Searched:  dns.HostSearch,
		Site: &dns.Site{
			ConfigMap: watchDNSConfigMap(ctx, env), HostsFile: "/etc/hosts", Nodes: env.Informers.Core().V1().Nodes().Lister(),
		},
		// The second is the source of a pod in the host's network, if the proxy does not rewrite it.
		MayForward: func(client netip.Addr) bool {
			return env.network.Cluster.Contains(client) || slices.Contains(env.Network.HostAddresses(), client)
		},
	}
	serve, err := server.Listen(netip.AddrPortFrom(env.network.Address(), dns.Port))
	if err != nil {
		return lifecycle.Service{}, fmt.Errorf("cluster DNS: %w: stop what has that port, or pass --disable=dns", err)
	}
	return lifecycle.Service{Health: func(_ context.Context, r *status.Report) []string {
		if err := server.Site.Problem(); err != nil {
			r.Warnf("DNS ignores a part of the ConfigMap kube-system/%s: %v", wellknown.DNSConfigMap, err)
		}
		return nil
	}, Run: func(ctx context.Context) error {
		// An empty cache would deny every name.
		if err := channel.Await(ctx, env.Cached); err != nil {
			return err
		}
		return serve(ctx)
	}}, nil
}

// watchDNSConfigMap starts to watch at the first call of the function that it returns.
func watchDNSConfigMap(ctx context.Context, env env) func() *corev1.ConfigMap {
	watch := sync.OnceValue(func() *oneobject.Watch[*corev1.ConfigMap] {
		w := oneobject.Start(ctx, env.Clients.Admin("node").CoreV1().RESTClient(), "configmaps",
			types.NamespacedName{Namespace: metav1.NamespaceSystem, Name: wellknown.DNSConfigMap}, &corev1.ConfigMap{}, func() {})
		w.Await(ctx, time.Second)
		return w
	})
	return func() *corev1.ConfigMap { return watch().Get() }
}
