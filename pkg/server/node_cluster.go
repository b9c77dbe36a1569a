//go:build linux && !core

package server

import (
	"context"
	"fmt"
	"net/netip"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/node/dns"
	"github.com/lite/lite/pkg/node/kubelet"
	"github.com/lite/lite/pkg/node/proxy"
	"github.com/lite/lite/pkg/node/registration"
	"github.com/lite/lite/pkg/node/resync"
	"github.com/lite/lite/pkg/node/servicelb"
	"github.com/lite/lite/pkg/node/storage"
	"github.com/lite/lite/pkg/status"
)

// nodePatience bounds the start's wait for a ready node. One that takes longer makes lite degraded meanwhile.
const nodePatience = 30 * time.Second

func (n *localNode) describeNode() error {
	// With the keys, it is in every backup.
	name, id, err := registration.Identity(n.cfg.Local.Name, filepath.Join(n.cfg.DataDir.PKI(), "node"))
	if err != nil {
		return fmt.Errorf("naming the node: %w", err)
	}
	n.node = registration.Node{
		Name: name, ID: id, Pods: n.network.Pods(), Address: n.keeper.HostAddress, Labels: n.kubelet.NodeLabels, Taints: n.kubelet.RegisterWithTaints,
		Client: kubernetes.NewForConfigOrDie(n.adminConfig("node")).CoreV1().Nodes(), Cache: n.controllers.Informers().Core().V1().Nodes().Lister(),
	}
	return nil
}

func (n *localNode) startKubelet(ctx context.Context) error {
	part, cached, name := n.parts.add("node", partGrace), n.controllers.Informers(), n.node.Name
	nodes := cached.Core().V1().Nodes()
	n.heartbeat = &kubelet.Heartbeat{
		Leases: cached.Coordination().V1().Leases().Informer().GetStore(),
		Stored: func() bool { return len(nodes.Informer().GetStore().ListKeys()) > 1 },
	}
	n.startInformers(ctx, part)

	// A webhook that runs in a pod may refuse this, and must not keep the kubelet from starting it.
	first, cancel := context.WithTimeout(ctx, webhookPatience)
	defer cancel()
	if err := n.node.Sync(first); err != nil {
		n.log.Warn("will try again", "err", err)
	}
	loop := resync.New()
	n.keeper.OnChange(loop.Poke)
	part.run(func(ctx context.Context) error { return loop.Run(ctx, n.log, n.node.Sync, nodes.Informer()) })
	identity := n.api.ClientConfig("system:node:"+name, user.NodesGroup)
	part.run(func(ctx context.Context) error {
		if err := await(ctx, n.runtimeReady); err != nil {
			return err
		}
		return n.kubelet.Run(ctx, name, identity, n.heartbeat)
	})
	select {
	case <-n.runtimeReady:
	default:
		return nil
	}

	// Another CNI may come with the manifests, and the node is not ready without it.
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, nodePatience, true, func(context.Context) (bool, error) {
		return n.heartbeat.Beating() && (!n.network.OwnCNI || len(n.node.Problems()) == 0), nil
	})
	n.log.Info("running the kubelet", "node", name, "address", n.keeper.HostAddress())
	return nil
}

// startInformers starts any that no controller had asked for.
func (n *localNode) startInformers(ctx context.Context, part *part) {
	n.controllers.Informers().Start(part.ctx.Done())
	n.controllers.Informers().WaitForCacheSyncWithContext(ctx)
}

func (n *localNode) reportNode(_ context.Context, r *status.Report) []string {
	policies, _ := n.controllers.Informers().Networking().V1().NetworkPolicies().Lister().List(labels.Everything()) // a cache's cannot fail
	if len(policies) > 0 && n.network.OwnCNI {
		r.Warnings = append(r.Warnings, fmt.Sprintf("lite's network enforces none of the %s: bring a CNI that does, with --disable=cni", manifests.Count(len(policies), "NetworkPolicy object")))
	}
	if !n.heartbeat.Beating() {
		return []string{"the kubelet does not run: it needs the container runtime; otherwise see lite's log"}
	}
	return n.node.Problems()
}

// startServices starts what other clusters run as add-ons.
func (n *localNode) startServices(ctx context.Context) (err error) {
	if err := n.describeNode(); err != nil {
		return err
	}
	part, cached := n.parts.add("node services", partGrace), n.controllers.Informers()
	services, slices := cached.Core().V1().Services(), cached.Discovery().V1().EndpointSlices()
	claims, volumes, classes := cached.Core().V1().PersistentVolumeClaims(), cached.Core().V1().PersistentVolumes(), cached.Storage().V1().StorageClasses()
	client := kubernetes.NewForConfigOrDie(n.adminConfig("node"))
	broadcaster := record.NewBroadcaster(record.WithContext(part.ctx))
	broadcaster.StartRecordingToSink(&typed.EventSinkImpl{Interface: client.CoreV1().Events("")})
	events := func(part config.Part) record.EventRecorder {
		return broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "lite-" + string(part)})
	}
	resolver := &dns.Server{
		Zone:      dns.Zone{Domain: n.cfg.ClusterDomain, Services: services.Lister(), Slices: slices.Lister(), Ranges: []netip.Prefix{n.network.Cluster, n.network.Services}},
		Upstreams: func() []netip.AddrPort { return dns.HostUpstreams(n.cfg.DNSAddress()) },
		// The second is the source of a pod in the host's network, if the proxy does not rewrite it.
		MayForward: func(client netip.Addr) bool {
			return n.network.Cluster.Contains(client) || client == n.keeper.HostAddress()
		},
	}
	n.balancer = &servicelb.Balancer{Address: n.keeper.HostAddress, KubeletPort: n.kubelet.Port, Client: client.CoreV1(), Cache: services.Lister(), Events: events(config.PartServiceLB)}
	n.volumes = storage.Provisioner{
		Node: corev1.NodeSelectorRequirement{Key: registration.Label, Operator: corev1.NodeSelectorOpIn, Values: []string{n.node.ID}},
		Dir:  n.cfg.DataDir.Storage(), NodeName: n.node.Name, Client: client.CoreV1().PersistentVolumes(),
		Claims: claims.Lister(), Volumes: volumes.Lister(), Classes: classes.Lister(), Events: events(config.PartLocalStorage),
	}
	cached.Networking().V1().NetworkPolicies().Informer()
	n.startInformers(ctx, part)

	if n.cfg.Runs(config.PartProxy) {
		identity := kubernetes.NewForConfigOrDie(n.api.ClientConfig(user.KubeProxy))
		if n.proxier, err = proxy.Start(part.ctx, n.proxy, n.node.Name, n.keeper.HostAddress(), identity, n.node.Cache); err != nil {
			return err
		}
		n.keeper.OnChange(n.proxier.Rewrite)
	}
	if n.cfg.Runs(config.PartDNS) {
		serve, err := resolver.Listen(netip.AddrPortFrom(n.network.Address(), dns.Port))
		if err != nil {
			return fmt.Errorf("cluster DNS: %w: stop what has that port, or pass --disable=dns", err)
		}
		part.run(serve)
	}
	if n.cfg.Runs(config.PartServiceLB) {
		loop := resync.New()
		n.keeper.OnChange(loop.Poke)
		part.run(func(ctx context.Context) error { return loop.Run(ctx, n.log, n.balancer.Sync, services.Informer()) })
	}
	if n.cfg.Runs(config.PartLocalStorage) {
		part.run(func(ctx context.Context) error {
			return resync.New().Run(ctx, n.log, n.volumes.Sync, claims.Informer(), volumes.Informer(), classes.Informer())
		})
	}
	return nil
}

func (n *localNode) reportServices(_ context.Context, r *status.Report) []string {
	problems, orphaned := n.volumes.Mismatches()
	r.Warnings = append(append(r.Warnings, n.balancer.Problems()...), orphaned...)
	if n.proxier != nil && !n.proxier.Healthy() {
		problems = append(problems, "the proxy cannot write its rules, so Services are out of date: see lite's log")
	}
	return problems
}
