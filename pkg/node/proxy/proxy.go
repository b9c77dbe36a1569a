//go:build linux

// Package proxy runs upstream's nftables proxy in this process. Upstream's
// program around it exits when the node's address changes or its Node is
// deleted, so lite builds the proxier and its watchers itself.
package proxy

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/events"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/kubernetes/pkg/proxy/apis"
	proxyconfig "k8s.io/kubernetes/pkg/proxy/apis/config"
	watchers "k8s.io/kubernetes/pkg/proxy/config"
	"k8s.io/kubernetes/pkg/proxy/healthcheck"
	"k8s.io/kubernetes/pkg/proxy/metrics"
	"k8s.io/kubernetes/pkg/proxy/nftables"
	proxyutil "k8s.io/kubernetes/pkg/proxy/util"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/nodes"
	"github.com/lite/lite/pkg/upstream"
)

// Table is the proxy's in nftables.
const Table = "kube-proxy"

// retryAfter is the pause after a sync that failed.
const retryAfter = 5 * time.Second

// Options are those of kube-proxy's flags that apply here.
type Options struct {
	config  proxyconfig.KubeProxyConfiguration
	cluster netip.Prefix
}

// ParseOptions applies the user's arguments.
func ParseOptions(cfg config.Config) (Options, error) {
	o := Options{cluster: cfg.ClusterCIDRs[0]}
	c := &o.config
	c.SyncPeriod.Duration, c.NFTables.MasqueradeBit = retryAfter, new(int32(14))
	var sections cliflag.NamedFlagSets
	flags := sections.FlagSet("proxy")
	flags.BoolVar(&c.Linux.MasqueradeAll, "masquerade-all", false, "")
	// Upstream's default is the node's address at the start, which may not last.
	flags.StringSliceVar(&c.NodePortAddresses, "nodeport-addresses", nil, "")
	flags.DurationVar(&c.MinSyncPeriod.Duration, "iptables-min-sync-period", 200*time.Millisecond, "")
	mode := flags.String("proxy-mode", "nftables", "")
	const noPort = "it has no port of its own: its metrics are on the API server's /metrics"
	err := upstream.Component{Refused: map[string]string{
		"conntrack-*": "lite leaves the host's connection tracking alone: use sysctl",
		"ipvs-*":      "the proxy uses nftables",
		"metrics-*":   noPort, "healthz-*": noPort,
		"cluster-cidr": "use --cluster-cidr", "hostname-override": "use --node-name",
		"feature-gates": "the gates hold for the whole process: pass them with --kube-apiserver-arg",
	}}.Apply(sections, cfg.Local.ProxyArgs)
	switch {
	case err != nil:
		return o, err
	case *mode != "nftables":
		return o, fmt.Errorf("proxy-mode=%s cannot be honoured: lite has only nftables: to run another proxy, pass --disable=proxy", *mode)
	case c.MinSyncPeriod.Duration < 0 || c.MinSyncPeriod.Duration > retryAfter:
		return o, fmt.Errorf("iptables-min-sync-period must be between 0 and %v", retryAfter)
	}
	for _, addresses := range c.NodePortAddresses {
		if _, err := netip.ParsePrefix(addresses); err != nil {
			return o, fmt.Errorf("nodeport-addresses: %q is not a range such as 192.168.0.0/16", addresses)
		}
	}
	return o, nil
}

// Proxy routes Services' addresses and node ports.
type Proxy struct {
	proxier *nftables.Proxier
	health  *healthcheck.ProxyHealthServer
	node    func() (*corev1.Node, error)
	widener *widener // nil without lite's load balancers

	mu   sync.Mutex
	zone string // the only label that the proxier reads
}

// Start returns once the watchers run, which they do until ctx ends. The rules outlast that. balancers may be nil.
func Start(
	ctx context.Context, o Options, name string, address netip.Addr, balancers *Balancers,
	client kubernetes.Interface, cache listers.NodeLister,
) (*Proxy, error) {
	metrics.RegisterMetrics(proxyconfig.ProxyModeNFTables)
	// It is never served, only asked.
	p := &Proxy{
		health: healthcheck.NewProxyHealthServer("", 30*time.Second, nil), node: func() (*corev1.Node, error) { return cache.Get(name) },
	}
	var err error
	// Its one event is about a port that is taken, which it also logs.
	p.proxier, err = nftables.NewProxier(ctx, &o.config, corev1.IPv4Protocol, proxyutil.NewDetectLocalByCIDR(o.cluster.String()),
		name, address.AsSlice(), &events.FakeRecorder{}, p.health, false)
	if err != nil {
		return nil, fmt.Errorf("starting the proxy: %w: it needs nft 1.0.1 or later", err)
	}
	nameProtocols(p.proxier)
	p.setTopology(false)
	watching := func(selector string) informers.SharedInformerFactory {
		return informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTransform(upstream.DropManagedFields),
			informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = selector }))
	}
	// The first label gives a Service to another proxy. Slices have the labels of their Service.
	factory := watching("!" + apis.LabelServiceProxyName + ",!" + corev1.IsHeadlessService)
	services := watchers.NewServiceConfig(ctx, factory.Core().V1().Services(), 0)
	if balancers == nil {
		services.RegisterEventHandler(p.proxier)
	} else {
		p.widener = &widener{ServiceHandler: p.proxier, balancers: map[types.UID]balancer{}}
		p.widener.widen = func(s *corev1.Service) *corev1.Service {
			var known netip.Addr
			if node, err := p.node(); err == nil {
				known = nodes.AddressOf(node)
			}
			return balancers.widen(s, known)
		}
		services.RegisterEventHandler(p.widener)
	}
	slices := watchers.NewEndpointSliceConfig(ctx, factory.Discovery().V1().EndpointSlices(), 0)
	slices.RegisterEventHandler(p.proxier)
	ranges := watchers.NewServiceCIDRConfig(ctx, factory.Networking().V1().ServiceCIDRs(), 0)
	ranges.RegisterEventHandler(p.proxier)
	factory.Start(ctx.Done())
	for _, run := range []func(<-chan struct{}){services.Run, slices.Run, ranges.Run} {
		go run(ctx.Done())
	}
	go p.proxier.SyncLoop() // which nothing can end
	return p, nil
}

// Rewrite has all the rules written again, as after they were flushed.
func (p *Proxy) Rewrite() { p.setTopology(true) }

// FollowNode tells the proxier of the host's addresses, and of the node's zone, by which it prefers endpoints.
func (p *Proxy) FollowNode(context.Context) error {
	if p.widener != nil {
		p.widener.refresh()
	}
	p.setTopology(false)
	return nil
}

func (p *Proxy) setTopology(always bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// While the Node is away, it keeps its zone.
	if node, err := p.node(); err == nil && node.Labels[corev1.LabelTopologyZone] != p.zone {
		p.zone, always = node.Labels[corev1.LabelTopologyZone], true
	}
	if always {
		p.proxier.OnTopologyChange(map[string]string{corev1.LabelTopologyZone: p.zone})
	}
}

// Healthy is false once a change has waited half a minute to reach the rules.
func (p *Proxy) Healthy() bool { return p.health.Health().Healthy }
