//go:build linux && !core

package server

import (
	"context"
	"net/http"
	"net/netip"

	"github.com/lite/lite/pkg/agent"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/join"
	joinserver "github.com/lite/lite/pkg/join/server"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/node/network/overlay"
	"github.com/lite/lite/pkg/nodes"
	"github.com/lite/lite/pkg/status"
)

func takesAgents(cfg config.Config) bool { return joinserver.Refusal(cfg) == nil }

func servesPolicies(cfg config.Config) bool { return takesAgents(cfg) && cfg.EnforcesPolicies() }

func newPolicySource(_ context.Context, env serverEnv) (lifecycle.Service, error) {
	source, err := agent.PolicySource(env.Config, env.API.Informers(), env.Clients.Admin("node"))
	return lifecycle.Service{Routes: func(mux *http.ServeMux) {
		mux.Handle("GET "+join.PoliciesPath, joinserver.ForAgents(source.Serve))
	}}, err
}

func newTunnels(ctx context.Context, env serverEnv) (lifecycle.Service, error) {
	var pods netip.Prefix
	if env.Config.Runs(config.FeatureCNI) {
		pods = env.Config.ClusterCIDRs[0]
	}
	cached := env.API.Informers().Core().V1().Nodes()
	tunnels, err := joinserver.NewTunnels(ctx, pods, cached, env.Clients.Admin("node").CoreV1().Nodes(), env.Log)
	env.API.Dial = tunnels.Dial
	return lifecycle.Service{
		Routes: func(mux *http.ServeMux) { mux.Handle("POST "+join.TunnelPath, joinserver.ForAgents(tunnels.Serve)) },
		Health: func(_ context.Context, r *status.Report) []string {
			r.Warnings = append(r.Warnings, tunnels.Warnings()...)
			all := nodes.List(cached.Lister())
			for _, node := range all {
				if nodes.IsReady(node) && env.Config.Runs(config.FeatureWireGuard) {
					r.Warnings = append(r.Warnings, overlay.Warnings(node.Name, overlay.Reported(node), all)...)
				}
			}
			return nil
		},
	}, err
}
