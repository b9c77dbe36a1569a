//go:build linux

package agent

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/dustin/go-humanize/english"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/servicelb"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/node/dns"
	"github.com/lite/lite/pkg/node/host"
	"github.com/lite/lite/pkg/node/proxy"
	"github.com/lite/lite/pkg/status"
)

func newCNI(_ context.Context, env env) (lifecycle.Service, error) {
	if err := env.network.InstallPlugin(); err != nil {
		return lifecycle.Service{}, fmt.Errorf("installing the CNI plugin: %w", err)
	}
	if env.Member != nil {
		return lifecycle.Service{}, nil
	}
	policies := env.Informers.Networking().V1().NetworkPolicies().Informer().GetStore()
	return lifecycle.Service{Health: func(_ context.Context, r *status.Report) []string {
		if count := len(policies.ListKeys()); count > 0 {
			r.Warnf("lite's network enforces none of the %s: bring a CNI that does, with --disable=cni",
				english.Plural(count, "NetworkPolicy object", ""))
		}
		return nil
	}}, nil
}

func newProxy(ctx context.Context, env env) (lifecycle.Service, error) {
	client, cached := kubernetes.NewForConfigOrDie(env.Clients.For(user.KubeProxy)), env.Informers.Core().V1().Nodes()
	proxier, err := proxy.Start(ctx, env.proxy, env.Name, env.Network.HostAddress(), client, cached.Lister())
	if err != nil {
		return lifecycle.Service{}, err
	}
	env.Network.OnChange(proxier.Rewrite)
	return lifecycle.Service{
		Run: env.loop(proxier.FollowLabels, cached.Informer()),
		Health: func(context.Context, *status.Report) []string {
			if channel.IsClosed(env.Cached) && !proxier.Healthy() {
				return []string{"the proxy cannot write its rules, so Services are out of date: see lite's log"}
			}
			return nil
		},
	}, nil
}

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

func newDNS(_ context.Context, env env) (lifecycle.Service, error) {
	server := &dns.Server{
		Zone: dns.Zone{
			Domain: env.cfg.ClusterDomain, Ranges: []netip.Prefix{env.network.Cluster, env.network.Services},
			Services: env.Informers.Core().V1().Services().Lister(), Slices: env.Informers.Discovery().V1().EndpointSlices().Lister(),
		},
		Upstreams: func() []netip.AddrPort { return dns.HostUpstreams(env.cfg.DNSAddress()) },
		Searched:  dns.HostSearch,
		// The second is the source of a pod in the host's network, if the proxy does not rewrite it.
		MayForward: func(client netip.Addr) bool {
			return env.network.Cluster.Contains(client) || client == env.Network.HostAddress()
		},
	}
	serve, err := server.Listen(netip.AddrPortFrom(env.network.Address(), dns.Port))
	if err != nil {
		return lifecycle.Service{}, fmt.Errorf("cluster DNS: %w: stop what has that port, or pass --disable=dns", err)
	}
	return lifecycle.Service{Run: func(ctx context.Context) error {
		// An empty cache would deny every name.
		if err := channel.Await(ctx, env.Cached); err != nil {
			return err
		}
		return serve(ctx)
	}}, nil
}

func newPortProber(_ context.Context, env env) (lifecycle.Service, error) {
	core := env.Informers.Core().V1()
	prober := servicelb.Prober{
		Node: env.Name, Address: env.Network.HostAddress, KubeletPort: env.kubelet.Port,
		Client: env.Clients.Admin("node").CoreV1().Nodes(), Nodes: core.Nodes().Lister(), Services: core.Services().Lister(),
	}
	return lifecycle.Service{Run: env.loop(prober.Sync, core.Services().Informer(), core.Nodes().Informer())}, nil
}
