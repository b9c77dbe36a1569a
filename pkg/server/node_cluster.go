//go:build linux && !core

package server

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/dustin/go-humanize/english"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/servicelb"
	"github.com/lite/lite/pkg/node/dns"
	"github.com/lite/lite/pkg/node/host"
	"github.com/lite/lite/pkg/node/kubelet"
	"github.com/lite/lite/pkg/node/proxy"
	"github.com/lite/lite/pkg/node/registration"
	"github.com/lite/lite/pkg/resync"
	"github.com/lite/lite/pkg/status"
)

const (
	// nodePatience bounds the start's wait for a ready node. One that takes longer makes lite degraded meanwhile.
	nodePatience = 30 * time.Second
	// cachePatience bounds an agent's wait for servers that may be out of reach.
	cachePatience = 5 * time.Second
)

func (n *localNode) identity() (name, id string, err error) {
	if name, id, err = registration.Identity(n.cfg.Local.Name, n.cfg.DataDir.NodeIdentity()); err != nil {
		return "", "", fmt.Errorf("naming the node: %w", err)
	}
	if n.member != nil {
		id = n.member.ID()
	}
	return name, id, nil
}

func (n *localNode) startKubelet(ctx context.Context) error {
	part, name, nodes := n.parts.add("node", partGrace), n.node.Name, n.cache.Core().V1().Nodes().Informer()
	sync := n.node.Sync
	if n.member != nil {
		sync, n.heartbeat.OnFailure = n.node.SyncAddress, n.member.FailOver
	}
	// A webhook that runs in a pod may refuse this, and must not keep the kubelet from starting it.
	first, cancel := context.WithTimeout(ctx, webhookPatience)
	defer cancel()
	if err := sync(first); errors.Is(err, registration.ErrNameTaken) {
		return &config.Problems{Errors: []string{err.Error()}}
	} else if err != nil {
		n.log.Warn("will try again", "err", err)
	}
	n.resync(part, sync, nodes)
	n.resync(part, n.followPeers, nodes, n.cache.Discovery().V1().EndpointSlices().Informer())
	identity := n.clientConfig("system:node:"+name, user.NodesGroup)
	part.run(func(ctx context.Context) error {
		if err := await(ctx, n.runtimeReady); err != nil {
			return err
		}
		return n.kubelet.Run(ctx, name, identity, n.heartbeat)
	})
	if n.systemd.watchdog > 0 {
		part.run(n.watchKubelet)
	}
	if !isClosed(n.runtimeReady) || !isClosed(n.cached) {
		return nil
	}

	// Another CNI may come with the manifests, and the node is not ready without it.
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, nodePatience, true, func(context.Context) (bool, error) {
		return n.heartbeat.Beating() && (!n.network.OwnCNI || len(n.nodeProblems()) == 0), nil
	})
	n.log.Info("running the kubelet", "node", name, "address", n.keeper.HostAddress())
	return nil
}

// whenCached holds a function back until the caches are filled, as an empty one looks like an empty cluster.
func (n *localNode) whenCached(part *part, run func(context.Context) error) {
	part.run(func(ctx context.Context) error {
		if err := await(ctx, n.cached); err != nil {
			return err
		}
		return run(ctx)
	})
}

// resync makes a pass whenever the informers or the host's address change.
func (n *localNode) resync(part *part, pass func(context.Context) error, informers ...cache.SharedIndexInformer) {
	loop := resync.New()
	n.keeper.OnChange(loop.Poke)
	n.whenCached(part, func(ctx context.Context) error { return loop.Run(ctx, n.log, pass, informers...) })
}

func (n *localNode) nodeProblems() []string {
	problems := n.node.Problems()
	if len(problems) == 0 && n.network.OwnCNI && !n.network.Layout().Share.IsValid() {
		return []string{"the node has no range for its pods: it needs the node-ipam-controller, and a cluster-cidr with a /24 left"}
	}
	return problems
}

func (n *localNode) reportNode(_ context.Context, r *status.Report) []string {
	r.Warnings = append(r.Warnings, n.distantPeers()...)
	if n.member == nil && n.network.OwnCNI {
		policies, _ := n.cache.Networking().V1().NetworkPolicies().Lister().List(labels.Everything()) // a cache's cannot fail
		if len(policies) > 0 {
			r.Warnings = append(r.Warnings, fmt.Sprintf("lite's network enforces none of the %s: bring a CNI that does, with --disable=cni", english.Plural(len(policies), "NetworkPolicy object", "")))
		}
	}
	switch {
	case !isClosed(n.cached):
		return []string{"the node has not heard from the cluster since it started"}
	case !n.heartbeat.Beating():
		return []string{"the kubelet does not run: it needs the container runtime; otherwise see lite's log"}
	case n.heartbeat.Stuck() > stuckAfter:
		return []string{"the kubelet is stuck, and starts and stops no pods: " +
			"check the container runtime and any network mounts of pods, or restart lite"}
	}
	return n.nodeProblems()
}

// startServices starts what other clusters run as add-ons.
func (n *localNode) startServices(ctx context.Context) error {
	name, id, err := n.identity()
	if err != nil {
		return err
	}
	part, client, core := n.parts.add("node services", partGrace), kubernetes.NewForConfigOrDie(n.adminConfig("node")), n.cache.Core().V1()
	nodes, services, slices := core.Nodes(), core.Services(), n.cache.Discovery().V1().EndpointSlices()
	n.node = registration.Node{
		Name: name, ID: id, Address: n.keeper.HostAddress, Share: n.wantedShare, Labels: n.kubelet.NodeLabels, Taints: n.kubelet.RegisterWithTaints,
		Capacity: n.kubelet.Capacity, Peers: n.cfg.Elects(), Client: client.CoreV1().Nodes(), Cache: nodes.Lister(),
	}
	resolver := &dns.Server{
		Zone:      dns.Zone{Domain: n.cfg.ClusterDomain, Services: services.Lister(), Slices: slices.Lister(), Ranges: []netip.Prefix{n.network.Cluster, n.network.Services}},
		Upstreams: func() []netip.AddrPort { return dns.HostUpstreams(n.cfg.DNSAddress()) },
		Searched:  dns.HostSearch,
		// The second is the source of a pod in the host's network, if the proxy does not rewrite it.
		MayForward: func(client netip.Addr) bool {
			return n.network.Cluster.Contains(client) || client == n.keeper.HostAddress()
		},
	}
	n.prepareVolumes(part, client)
	n.heartbeat = &kubelet.Heartbeat{Stored: func() bool { return len(nodes.Informer().GetStore().ListKeys()) > 1 }}
	if n.member == nil {
		n.cache.Networking().V1().NetworkPolicies().Informer()
		if !n.cfg.Elects() {
			n.heartbeat.Leases = n.cache.Coordination().V1().Leases().Informer().GetStore()
		}
	}
	n.fillCaches(ctx, part)

	if n.cfg.Runs(config.PartProxy) {
		identity := kubernetes.NewForConfigOrDie(n.clientConfig(user.KubeProxy))
		if n.proxier, err = proxy.Start(part.ctx, n.proxy, name, n.keeper.HostAddress(), identity, n.node.Cache); err != nil {
			return err
		}
		n.keeper.OnChange(n.proxier.Rewrite)
		n.resync(part, n.proxier.FollowLabels, nodes.Informer())
	}
	if err := n.keepResolvConf(part); err != nil {
		return err
	}
	if n.cfg.Runs(config.PartDNS) {
		serve, err := resolver.Listen(netip.AddrPortFrom(n.network.Address(), dns.Port))
		if err != nil {
			return fmt.Errorf("cluster DNS: %w: stop what has that port, or pass --disable=dns", err)
		}
		n.whenCached(part, serve)
	}
	if n.cfg.Runs(config.PartServiceLB) {
		prober := servicelb.Prober{Node: name, Address: n.keeper.HostAddress, KubeletPort: n.kubelet.Port, Client: n.node.Client, Nodes: n.node.Cache, Services: services.Lister()}
		n.resync(part, prober.Sync, services.Informer(), nodes.Informer())
	}
	n.startVolumes(part)
	return nil
}

func (n *localNode) keepResolvConf(part *part) error {
	file := dns.ResolvConf{Path: host.ResolvConf}
	// Another DNS would be among the pods that get this file, and must not ask itself.
	if n.cfg.Runs(config.PartDNS) {
		file.Fallback = n.cfg.DNSAddress()
	}
	if err := file.Write(); err != nil {
		return err
	}
	part.run(func(ctx context.Context) error {
		file.Keep(ctx, n.log)
		return nil
	})
	return nil
}

// fillCaches starts the informers that nothing else had asked for.
func (n *localNode) fillCaches(ctx context.Context, part *part) {
	n.cache.Start(part.ctx.Done())
	part.run(func(ctx context.Context) error {
		if n.cache.WaitForCacheSyncWithContext(ctx); ctx.Err() == nil {
			close(n.cached)
		}
		return nil
	})
	if n.member != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, cachePatience)
		defer cancel()
	}
	_ = await(ctx, n.cached) // whenCached goes on waiting
}

func (n *localNode) reportServices(_ context.Context, r *status.Report) []string {
	if !isClosed(n.cached) {
		return nil
	}
	problems := n.reportVolumes(r)
	if n.proxier != nil && !n.proxier.Healthy() {
		problems = append(problems, "the proxy cannot write its rules, so Services are out of date: see lite's log")
	}
	return problems
}
