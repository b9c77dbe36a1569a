//go:build !linux || core

package server

import (
	"context"
	"errors"
	"net/http"
	"testing/fstest"

	"github.com/lite/lite/pkg/config"
	joinserver "github.com/lite/lite/pkg/join/server"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/pki"
)

// This build leaves out the local node, and the rows that serve it.
const fullBuild = false

var (
	fullServerFeatures = lifecycle.Table[serverEnv]{{Name: "agents", New: refuseAgents}}
	fullLeaderFeatures lifecycle.Table[leaderEnv]
)

func refuseAgents(_ context.Context, env serverEnv) (lifecycle.Service, error) {
	return lifecycle.Service{Routes: func(mux *http.ServeMux) {
		joinserver.ServeInvitations(mux, env.Keys, env.Address, errors.New("only the full build for Linux takes agents"))
	}}, nil
}

func newLocalNode(_ config.Config, _ pki.Files, problems *config.Problems) node {
	problems.Errorf("node: only the full build for Linux has the local node: use that, or --node=simulated")
	return noNode{}
}

// CheckHost has nothing to check in this build.
func CheckHost(config.Config) error { return nil }

func nodeWords() []config.Feature { return nil }

func nodeObjects(config.Config, []string) (fstest.MapFS, error) { return nil, nil }
