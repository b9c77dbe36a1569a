//go:build linux && !core

package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/join"
	joinclient "github.com/lite/lite/pkg/join/client"
	"github.com/lite/lite/pkg/node/registration"
	"github.com/lite/lite/pkg/status"
	"github.com/lite/lite/pkg/upstream"
)

const relayRetry = 5 * time.Second

// agentSteps are the local node's, with a member in place of the control plane.
func (s *server) agentSteps(dataDir []step) []step {
	n := newLocalNode(s)
	node := n.steps()
	port := &ownPort{server: s, elsewhere: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, admin.OnAgent.Error(), http.StatusConflict)
	})}
	return slices.Concat(node.first, dataDir, port.steps(), []step{{"join", n.join, n.reportMember}},
		node.beforeListener, []step{{"relay", n.startRelay, n.reportRelay}}, node.afterScheduler)
}

func (n *localNode) join(ctx context.Context) error {
	name, _, err := n.identity()
	if err != nil {
		return err
	}
	if n.member, err = joinclient.Open(joinclient.Options{Agent: n.cfg.Agent, Dir: n.cfg.DataDir.AgentPKI(), Name: name, Describe: n.describe, Log: n.log}); err != nil {
		return err
	}
	if n.cluster, err = n.member.Join(ctx, n.waiting); err != nil {
		return err
	}
	if err := n.adopt(n.cluster); err != nil {
		return err
	}
	n.clientConfig = func(string, ...string) *rest.Config { return n.member.Config() }
	n.cache = informers.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(n.adminConfig("node")), 0, informers.WithTransform(upstream.DropManagedFields))
	n.parts.add("member", partGrace).run(n.member.Run)
	n.log.Info("a member of the cluster", "node", name, "server", n.member.Servers()[0])
	return nil
}

func (n *localNode) describe(r *join.Request) {
	if r.Address = n.cfg.Local.IP; !r.Address.IsValid() {
		r.Address = n.network.HostAddress()
	}
	r.Labels, r.Taints, r.Share = registration.Platform(n.kubelet.NodeLabels), n.kubelet.RegisterWithTaints, n.network.Layout().Share
	r.Capacity = n.kubelet.Capacity()
}

// adopt replaces the settings that are the cluster's to choose.
func (n *localNode) adopt(c join.Cluster) error {
	var problems config.Problems
	if !n.cfg.Runs(config.PartCNI) && !slices.Contains(c.Disabled, string(config.PartCNI)) {
		problems.Errorf("this cluster's pods are on lite's network, which container-runtime-endpoint and disable=cni rule out: leave them out, or start the servers with --disable=cni")
	}
	n.cfg.ClusterCIDRs, n.cfg.ServiceCIDRs, n.cfg.ClusterDomain = []netip.Prefix{c.Pods}, []netip.Prefix{c.Services}, c.Domain
	for _, part := range c.Disabled {
		n.cfg.Local.Disabled = append(n.cfg.Local.Disabled, config.Part(part))
	}
	n.checkLocal(&problems)
	n.localOptions = n.server.localOptions
	return problems.Err()
}

// startRelay serves pods at the bridge's address, which an only server with a node publishes for the API.
func (n *localNode) startRelay(context.Context) error {
	address := netip.AddrPortFrom(n.network.Address(), n.cluster.APIPort).String()
	listener, err := net.Listen("tcp", address)
	if err != nil && !errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("listening for pods: %w", err)
	}
	n.relaying.Store(err == nil)
	n.parts.add("relay", partGrace).run(func(ctx context.Context) error {
		// No event tells of a port that is freed.
		if err := wait.PollUntilContextCancel(ctx, relayRetry, true, func(context.Context) (bool, error) {
			if listener == nil {
				listener, _ = net.Listen("tcp", address) // reportRelay tells
			}
			return listener != nil, nil
		}); err != nil {
			return err
		}
		n.relaying.Store(true)
		return n.member.Relay(ctx, listener)
	})
	return nil
}

// reportRelay has no problem while pods find the API at the servers' own addresses.
func (n *localNode) reportRelay(context.Context, *status.Report) []string {
	if n.relaying.Load() || len(published(n.cache, n.cfg)) > 0 {
		return nil
	}
	return []string{fmt.Sprintf("pods on this node cannot reach the API, as another program has TCP port %d on %s: "+
		"stop it, or have it listen on its own address only", n.cluster.APIPort, n.network.Address())}
}

func (n *localNode) reportMember(_ context.Context, r *status.Report) (problems []string) {
	for _, server := range n.member.Servers() {
		r.Servers = append(r.Servers, "https://"+server)
	}
	r.Warnings = append(r.Warnings, n.member.Warnings()...)
	r.Certificates, problems = n.member.Report()
	return problems
}
