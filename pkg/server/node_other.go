//go:build !linux || core

package server

import (
	"net/http"
	"testing/fstest"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/join"
	joinserver "github.com/lite/lite/pkg/join/server"
	"github.com/lite/lite/pkg/server/apiserver"
)

type localOptions struct{}

func (c *Checked) checkLocal(problems *config.Problems) {
	problems.Errorf("node: only the full build for Linux has the local node: use that, or --node=simulated")
}

// CheckHost has nothing to check in this build.
func CheckHost(config.Config) error { return nil }

// bundled has no objects in this build.
func bundled(config.Config) (fstest.MapFS, error) { return nil, nil }

func (s *server) localSteps() localSteps   { return localSteps{} }
func (s *server) agentSteps([]step) []step { return nil }
func (s *server) mayHaveNodes() bool       { return false }
func (d *duties) addNodeDuties(*part)      {}

func (s *server) addNodeParts(given *apiserver.Parts) {
	given.Authenticate = joinserver.WhileRegistered
}

func (s *server) serveAgents() {
	s.own.HandleFunc("GET "+join.InvitationPath, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "only the full build for Linux takes agents", http.StatusConflict)
	})
}
