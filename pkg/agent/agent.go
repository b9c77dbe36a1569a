//go:build linux

// Package agent composes the local node, for `lite server --node=local` and `lite agent` alike.
// It reaches the cluster only through clients and informers. What a node can do without is a row in features.go.
package agent

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing/fstest"
	"time"

	"k8s.io/client-go/informers"

	"github.com/lite/lite/manifests"
	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/clients"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/node/dns"
	"github.com/lite/lite/pkg/node/kubelet"
	"github.com/lite/lite/pkg/node/network"
	"github.com/lite/lite/pkg/node/quiesce"
	"github.com/lite/lite/pkg/node/runtime/containerd"
	"github.com/lite/lite/pkg/node/teardown"
	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/systemd"
)

// cacheTimeout bounds an agent's wait for servers that may be out of reach.
const cacheTimeout = 5 * time.Second

// Node is the local node. A server calls CheckHost, StartNetwork and Start, with its own steps in between.
// An agent calls CheckHost and JoinAndStart.
type Node struct {
	options options
	network *network.Manager
	backups *backup.Scheduler
	kubelet kubelet.Handle
	pods    atomic.Pointer[quiesce.Pods]
}

// New parses the arguments of the kubelet and the proxy. It needs valid ranges, and the feature gates set.
func New(cfg config.Config, keys pki.Files, problems *config.Problems) *Node {
	return &Node{options: parseOptions(cfg, keys, problems)}
}

// CheckHost changes nothing.
func (n *Node) CheckHost(m *lifecycle.Manager) error {
	m.Begin("host")
	return CheckHost(n.options.cfg)
}

// StartNetwork returns the address at which pods find the API, and a function for the node's own.
func (n *Node) StartNetwork(ctx context.Context, m *lifecycle.Manager) (pods netip.Addr, own func() netip.Addr, err error) {
	n.network, err = startNetwork(ctx, m, n.options)
	if err != nil {
		return pods, nil, err
	}
	return n.options.network.Address(), n.network.HostAddress, nil
}

// EndPods is for a database that has gone back in time. The kubelet would
// start the pods of that time beside those of now, on the same volumes.
func (*Node) EndPods(ctx context.Context, log *slog.Logger) {
	log.Info("ending the pods, as the database has gone back in time")
	if err := teardown.Pods(ctx); err != nil {
		log.Error("cannot end the pods", "err", err)
	}
}

// Start runs the node on a server. watchdog is systemd's period, or 0.
func (n *Node) Start(
	ctx context.Context, m *lifecycle.Manager, api clients.Factory, caches informers.SharedInformerFactory, watchdog time.Duration,
) error {
	return n.start(ctx, m, n.options, n.network, cluster{api: api, caches: caches}, watchdog)
}

// JoinAndStart runs the node as a member of another's cluster.
func (n *Node) JoinAndStart(ctx context.Context, m *lifecycle.Manager, watchdog time.Duration) error {
	c, o, err := joinCluster(ctx, m, n.options, n.podsAreStopped)
	if err != nil {
		return err
	}
	network, err := startNetwork(ctx, m, o)
	if err != nil {
		return err
	}
	c.kept.FollowPods(o.network.Reserve)
	if err := startRelay(m, o, c); err != nil {
		return err
	}
	c.tunnels = startTunnels(m, o, c.member, network)
	return n.start(ctx, m, o, network, c, watchdog)
}

func (n *Node) podsAreStopped() bool {
	pods := n.pods.Load()
	return pods != nil && pods.Stopped()
}

func (n *Node) start(
	ctx context.Context, m *lifecycle.Manager, o options, network *network.Manager, c cluster, watchdog time.Duration,
) error {
	// The features come first, as pods that have outlived a restart are waiting for them.
	m.Begin("node-services")
	name, id, err := c.identity(o.cfg)
	if err != nil {
		return err
	}
	runtime, err := newRuntime(m, o, c.api.Admin("node").CoreV1())
	if err != nil {
		return err
	}
	informers, cached := m.Group("informers"), make(chan struct{})
	env := env{
		options: o, Name: name, ID: id, Clients: c.api, Informers: c.caches, Cached: cached, Member: c.member,
		Tunnels: c.tunnels, Network: network, Runtime: runtime, Log: m.Log, Kubelet: &n.kubelet, Backups: n.backups,
		Pods: &quiesce.Pods{Kubelet: &n.kubelet, Grace: o.cfg.Local.ShutdownGrace, Log: m.Log},
	}
	startFeatures, err := features.Enabled(o.cfg).Build(m, env, m.Routes)
	if err != nil {
		return err
	}
	n.pods.Store(env.Pods)
	kubelet := newKubelet(env)
	m.Go("heartbeat", kubelet.standIn)
	c.caches.Start(informers.Context.Done())
	informers.Go(func(ctx context.Context) error {
		c.caches.WaitForCacheSyncWithContext(ctx)
		if ctx.Err() == nil {
			close(cached)
		}
		return nil
	})
	if err := startFeatures(ctx); err != nil {
		return err
	}
	filling := ctx
	if c.member != nil {
		var cancel context.CancelFunc
		filling, cancel = context.WithTimeout(ctx, cacheTimeout)
		defer cancel()
	}
	_ = channel.Await(filling, cached) // whatever needs them goes on waiting

	if err := runtime.start(ctx, m, name, network.HostAddress); err != nil {
		return err
	}
	return kubelet.start(ctx, m, watchdog)
}

// Words lists the node's words of --disable.
func Words() []config.Feature { return append(features.Words(), config.FeatureRuntimes) }

// Objects returns those that a cluster with such nodes needs, and those in some more files of manifests/node.
func Objects(cfg config.Config, more []string) (fstest.MapFS, error) {
	files := slices.Concat(features.Enabled(cfg).Objects(), more)
	bundled, err := manifests.Bundled(files, cfg, netip.AddrPortFrom(networkOf(cfg).Address(), dns.Port))
	if found := hostRuntimes(cfg); err == nil && len(found) > 0 && cfg.Runs(config.FeatureRuntimes) {
		bundled["runtimes.yaml"] = &fstest.MapFile{Data: containerd.RuntimeClasses(found)}
	}
	return bundled, err
}

// BackUpWith comes before Start, on a server.
func (n *Node) BackUpWith(backups *backup.Scheduler) { n.backups = backups }

// BeforeStop stops the pods if the whole machine is going down. They outlive a stop of lite alone.
func (n *Node) BeforeStop(notifier systemd.Notifier) {
	pods := n.pods.Load()
	if pods == nil || !notifier.Listens() || !systemd.ShuttingDown() {
		return
	}
	pods.Log.Info("stopping the pods, as the machine is shutting down", "within", pods.Grace)
	notifier.Stopping("stopping the pods")
	notifier.Extend(pods.Grace + 2*quiesce.Overtime)
	if stopped, err := pods.StopAll(context.Background()); err != nil {
		pods.Log.Error("not every pod has stopped", "err", err)
	} else {
		pods.Log.Info("stopped the pods", "count", stopped)
	}
}
