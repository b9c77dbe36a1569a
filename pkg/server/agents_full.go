//go:build linux && !core

package server

import (
	"context"
	"net/http"

	"github.com/lite/lite/pkg/agent"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/join"
	joinserver "github.com/lite/lite/pkg/join/server"
	"github.com/lite/lite/pkg/lifecycle"
)

func takesAgents(cfg config.Config) bool { return joinserver.Refusal(cfg) == nil }

func servesPolicies(cfg config.Config) bool { return takesAgents(cfg) && cfg.EnforcesPolicies() }

func newPolicySource(_ context.Context, env serverEnv) (lifecycle.Service, error) {
	source, err := agent.PolicySource(env.Config, env.API.Informers(), env.Clients.Admin("node"))
	return lifecycle.Service{Routes: func(mux *http.ServeMux) {
		mux.Handle("GET "+join.PoliciesPath, joinserver.ForAgents(source.Serve))
	}}, err
}
