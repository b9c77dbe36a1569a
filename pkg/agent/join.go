//go:build linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/clients"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/join"
	joinclient "github.com/lite/lite/pkg/join/client"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/node/offline"
	"github.com/lite/lite/pkg/node/registration"
	"github.com/lite/lite/pkg/nodes"
	"github.com/lite/lite/pkg/status"
	"github.com/lite/lite/pkg/upstream"
)

const relayRetry = 5 * time.Second

// cluster is how the node reaches the API.
type cluster struct {
	api    clients.Factory
	caches informers.SharedInformerFactory
	// Only an agent has these.
	member  *joinclient.Member
	tunnels *joinclient.Tunnels
	kept    *offline.Transport
	apiPort uint16
}

func (c cluster) identity(cfg config.Config) (name, id string, err error) {
	name, id, err = registration.Identity(cfg.Local.Name, cfg.DataDir.NodeIdentity())
	if err != nil {
		return "", "", fmt.Errorf("naming the node: %w", err)
	}
	if c.member != nil {
		id = c.member.ID()
	}
	return name, id, nil
}

// joinCluster also returns the options with the settings that the cluster has chosen.
func joinCluster(ctx context.Context, m *lifecycle.Manager, o options, podsAreStopped func() bool) (cluster, options, error) {
	m.Begin("join")
	name, _, err := cluster{}.identity(o.cfg)
	if err != nil {
		return cluster{}, o, err
	}
	// A renewal describes the node too, and by then its network is the cluster's.
	var current atomic.Pointer[options]
	current.Store(&o)
	describe := func(r *join.Request) { current.Load().describe(r) }
	member, err := joinclient.Open(joinclient.Options{
		Agent: o.cfg.Agent, Dir: o.cfg.DataDir.AgentPKI(), Name: name, Describe: describe, Log: m.Log,
	})
	if err != nil {
		return cluster{}, o, err
	}
	told, err := member.Join(ctx, m.Waiting)
	if err != nil {
		return cluster{}, o, err
	}
	adopted, err := o.adopt(told)
	if err != nil {
		return cluster{}, o, err
	}
	current.Store(&adopted)
	m.Go("member", member.Run)
	kept := offline.New(member.Config().Transport, offline.Options{
		Dir: o.cfg.DataDir.Offline(), Node: name, Expired: member.Expired, Paused: podsAreStopped,
	})
	m.Defer(func() error {
		kept.Flush()
		return nil
	})
	m.AddCheck(func(_ context.Context, r *status.Report) (problems []string) {
		for _, server := range member.Servers() {
			r.Servers = append(r.Servers, "https://"+server)
		}
		r.Warnings = append(r.Warnings, member.Warnings()...)
		r.Certificates, problems = member.Report()
		return append(problems, kept.Problems()...)
	})
	m.Log.Info("a member of the cluster", "node", name, "server", member.Servers()[0])
	api := clients.Factory{Rate: o.cfg.Rate(), For: func(string, ...string) *rest.Config {
		config := member.Config()
		config.Transport = kept
		return config
	}}
	caches := informers.NewSharedInformerFactoryWithOptions(api.Admin("node"), 0, informers.WithTransform(upstream.DropManagedFields))
	return cluster{api: api, caches: caches, member: member, kept: kept, apiPort: told.APIPort}, adopted, nil
}

func (o options) describe(r *join.Request) {
	r.Address = o.uplinks.Addresses()[0]
	r.Labels, r.Taints = registration.Platform(o.kubelet.NodeLabels), o.kubelet.RegisterWithTaints
	r.Labels, r.Taints = registration.NewMarks(o.cfg).Onto(r.Labels, r.Taints)
	r.PodCIDR, r.Capacity = o.network.Layout().PodCIDR, o.kubelet.Capacity()
}

// startRelay serves pods at the bridge's address, which an only server with a node publishes for the API.
func startRelay(m *lifecycle.Manager, o options, c cluster) error {
	m.Begin("relay")
	var relaying atomic.Bool
	address := netip.AddrPortFrom(o.network.Address(), c.apiPort).String()
	listener, err := net.Listen("tcp", address)
	if err != nil && !errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("listening for pods: %w", err)
	}
	relaying.Store(err == nil)
	m.Go("relay", func(ctx context.Context) error {
		// No event tells of a port that is freed.
		if err := wait.PollUntilContextCancel(ctx, relayRetry, true, func(context.Context) (bool, error) {
			if listener == nil {
				listener, _ = net.Listen("tcp", address) // the check tells
			}
			return listener != nil, nil
		}); err != nil {
			return err
		}
		relaying.Store(true)
		return c.member.Relay(ctx, listener)
	})
	endpoints := c.caches.Discovery().V1().EndpointSlices().Lister()
	m.AddCheck(func(context.Context, *status.Report) []string {
		// There is no problem while pods find the API at the servers' own addresses.
		if relaying.Load() || len(nodes.Servers(endpoints, o.network.Cluster)) > 0 {
			return nil
		}
		return []string{fmt.Sprintf("pods on this node cannot reach the API, as another program has TCP port %d on %s: "+
			"stop it, or have it listen on its own address only", c.apiPort, o.network.Address())}
	})
	return nil
}
