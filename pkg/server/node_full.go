//go:build linux && !core

package server

import (
	"testing/fstest"

	"github.com/lite/lite/pkg/agent"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/server/apiserver"
)

// localNode is package agent's, which knows nothing of an API server.
type localNode struct{ *agent.Node }

func (localNode) Extend(*apiserver.Server) {}

func newLocalNode(cfg config.Config, keys pki.Files, problems *config.Problems) node {
	return localNode{agent.New(cfg, keys, problems)}
}

// CheckHost lists what this machine lacks for the configured node. It changes nothing.
func CheckHost(cfg config.Config) error { return agent.CheckHost(cfg) }

func nodeWords() []config.Feature { return agent.Words() }

// nodeObjects returns the objects of the node's features, and those in some more files.
func nodeObjects(cfg config.Config, more []string) (fstest.MapFS, error) {
	return agent.Objects(cfg, more)
}
