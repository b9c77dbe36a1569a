//go:build linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/clients"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/node/kubelet"
	"github.com/lite/lite/pkg/node/registration"
	"github.com/lite/lite/pkg/nodes"
	"github.com/lite/lite/pkg/status"
	"github.com/lite/lite/pkg/systemd"
)

const (
	// readyTimeout bounds the start's wait for a ready node. One that takes longer makes lite degraded meanwhile.
	readyTimeout = 30 * time.Second
	// stuckAfter is when a kubelet whose loop stands still makes lite degraded.
	stuckAfter = time.Minute
)

// nodeKubelet is upstream's kubelet, and the Node that lite registers for it.
type nodeKubelet struct {
	env       env
	node      registration.Node
	heartbeat *kubelet.Heartbeat
	peers     lifecycle.Service
}

// newKubelet asks for its informers, and starts nothing.
func newKubelet(env env) *nodeKubelet {
	cached := env.Informers.Core().V1().Nodes()
	k := &nodeKubelet{env: env, peers: newPeers(env)}
	k.node = registration.Node{
		Name: env.Name, ID: env.ID, Address: env.Network.HostAddress, PodCIDR: k.wantedPodCIDR, Peers: env.cfg.Elects(),
		Labels: env.kubelet.NodeLabels, Taints: env.kubelet.RegisterWithTaints, Capacity: env.kubelet.Capacity,
		Client: env.Clients.Admin("node").CoreV1().Nodes(), Cache: cached.Lister(),
		Marks: registration.NewMarks(env.cfg),
	}
	k.heartbeat = &kubelet.Heartbeat{Kubelet: env.Kubelet, Stored: func() bool { return len(cached.Informer().GetStore().ListKeys()) > 1 }}
	if env.Member != nil {
		k.heartbeat.OnFailure = env.Member.FailOver
	} else if !env.cfg.Elects() {
		k.heartbeat.Leases = env.Informers.Coordination().V1().Leases().Informer().GetStore()
	}
	return k
}

// wantedPodCIDR keeps the addresses of the pods that run. A node that is alone needs no allocator.
func (k *nodeKubelet) wantedPodCIDR() netip.Prefix {
	if podCIDR := k.env.network.Layout().PodCIDR; podCIDR.IsValid() || k.env.cfg.Elects() {
		return podCIDR
	}
	return k.env.network.FirstPodCIDR()
}

func (k *nodeKubelet) start(ctx context.Context, m *lifecycle.Manager, watchdog time.Duration) error {
	m.Begin("node")
	m.AddCheck(k.check)
	env, register := k.env, k.node.Sync
	if env.Member != nil {
		register = k.node.SyncAddress
	}
	// A webhook that runs in a pod may refuse this, and must not keep the kubelet from starting it.
	first, cancel := context.WithTimeout(ctx, clients.WebhookTimeout)
	defer cancel()
	if err := register(first); errors.Is(err, nodes.ErrNameTaken) {
		return &config.Problems{Errors: []string{err.Error()}}
	} else if err != nil {
		m.Log.Warn("will try again", "err", err)
	}
	group := m.Group("node")
	registrar := env.loop(register, env.Informers.Core().V1().Nodes().Informer()).Service("keep its Node up to date")
	for _, loop := range []lifecycle.Service{registrar, k.peers} {
		m.AddCheck(loop.Health)
		group.Go(loop.Run)
	}
	group.Go(func(ctx context.Context) error {
		if err := channel.Await(ctx, env.Runtime.ready); err != nil {
			return err
		}
		return env.kubelet.Run(ctx, env.Name, env.Clients.For("system:node:"+env.Name, user.NodesGroup), k.heartbeat)
	})
	if watchdog > 0 {
		group.Go(func(ctx context.Context) error { return k.watch(ctx, watchdog) })
	}
	if !channel.IsClosed(env.Runtime.ready) || !channel.IsClosed(env.Cached) {
		return nil
	}

	// Another CNI may come with the manifests, and the node is not ready without it.
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, readyTimeout, true, func(context.Context) (bool, error) {
		return k.heartbeat.Beating() && (!env.network.OwnCNI || len(k.nodeProblems()) == 0), nil
	})
	m.Log.Info("running the kubelet", "node", env.Name, "address", env.Network.HostAddress())
	return nil
}

func (k *nodeKubelet) nodeProblems() []string {
	problems := k.node.Problems()
	if len(problems) == 0 && k.env.network.OwnCNI && !k.env.network.Layout().PodCIDR.IsValid() {
		return []string{"the node has no range for its pods: it needs the node-ipam-controller, and a cluster-cidr with a /24 left"}
	}
	return problems
}

func (k *nodeKubelet) check(_ context.Context, r *status.Report) []string {
	for _, peer := range k.env.Network.Unroutable() {
		r.Warnf("the node %s, at %s, is on no network of this host's, so lite has no route to its pods: "+
			"have your router send %s there, or stop disabling wireguard", peer.Name, peer.Address, peer.PodCIDR)
	}
	switch {
	case !channel.IsClosed(k.env.Cached):
		return []string{"the node has not heard from the cluster since it started"}
	case !k.heartbeat.Beating():
		return []string{"the kubelet does not run: it needs the container runtime; otherwise see lite's log"}
	case k.heartbeat.Stuck() > stuckAfter:
		return []string{"the kubelet is stuck, and starts and stops no pods: " +
			"check the container runtime and any network mounts of pods, or restart lite"}
	}
	return k.nodeProblems()
}

// watch ends lite, for systemd to start it again, if the kubelet hangs for the watchdog's period. Time in which the
// runtime or the disk does not answer is not counted: the kubelet waits for those, and a restart would not mend them.
func (k *nodeKubelet) watch(ctx context.Context, period time.Duration) error {
	excused := time.Now()
	disk := systemd.NewDiskProbe(string(k.env.cfg.DataDir))
	return wait.PollUntilContextCancel(ctx, period/5, false, func(ctx context.Context) (bool, error) {
		stuck := k.heartbeat.Stuck()
		if stuck < period/5 {
			return false, nil
		}
		if _, err := k.env.Runtime.answering().Version(ctx); err != nil || !disk.IsFast(period/5) {
			excused = time.Now()
		}
		if min(stuck, time.Since(excused)) < period {
			return false, nil
		}
		return false, fmt.Errorf("the kubelet has hung for %v, though its runtime and the disk answer: "+
			"if this recurs, check any network mounts of pods", stuck.Round(time.Second))
	})
}
