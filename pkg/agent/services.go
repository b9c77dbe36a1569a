//go:build linux

package agent

import (
	"context"
	"fmt"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/servicelb"
	"github.com/lite/lite/pkg/hostport"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/node/network"
	"github.com/lite/lite/pkg/node/proxy"
	"github.com/lite/lite/pkg/status"
)

func newCNI(_ context.Context, env env) (lifecycle.Service, error) {
	if err := env.network.InstallPlugin(); err != nil {
		return lifecycle.Service{}, fmt.Errorf("installing the CNI plugin: %w", err)
	}
	if !hasPeers(env.cfg) {
		if err := network.RemoveOverlayLink(); err != nil {
			return lifecycle.Service{}, err
		}
	}
	return withoutPolicies(env)
}

func newProxy(ctx context.Context, env env) (lifecycle.Service, error) {
	client, cached := kubernetes.NewForConfigOrDie(env.Clients.For(user.KubeProxy)), env.Informers.Core().V1().Nodes()
	var balancers *proxy.Balancers
	if env.cfg.Runs(config.FeatureServiceLB) {
		balancers = &proxy.Balancers{
			Addresses: env.Network.HostAddresses, Limited: len(env.cfg.Local.Interfaces) > 0, IsTaken: hostport.IsTaken,
		}
	}
	proxier, err := proxy.Start(ctx, env.proxy, env.Name, env.Network.HostAddress(), balancers, client, cached.Lister())
	if err != nil {
		return lifecycle.Service{}, err
	}
	env.Network.OnChange(proxier.Rewrite)
	return lifecycle.Service{
		Run: env.loop(proxier.FollowNode, cached.Informer()).Run,
		Health: func(context.Context, *status.Report) []string {
			if channel.IsClosed(env.Cached) && !proxier.Healthy() {
				return []string{"the proxy cannot write its rules, so Services are out of date: see lite's log"}
			}
			return nil
		},
	}, nil
}

func newPortProber(_ context.Context, env env) (lifecycle.Service, error) {
	core := env.Informers.Core().V1()
	prober := servicelb.Prober{
		Node: env.Name, Address: env.Network.HostAddress, KubeletPort: env.kubelet.Port, IngressPorts: ingressPorts(env),
		Client: env.Clients.Admin("node").CoreV1().Nodes(), Nodes: core.Nodes().Lister(), Services: core.Services().Lister(),
	}
	return env.loop(prober.Sync, core.Services().Informer(), core.Nodes().Informer()).Service("report which ports are free"), nil
}
