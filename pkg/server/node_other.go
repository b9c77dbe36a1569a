//go:build !linux || core

package server

import (
	"testing/fstest"

	"github.com/lite/lite/pkg/config"
)

type localOptions struct{}

func (c *Checked) checkLocal(problems *config.Problems) {
	problems.Errorf("node: only the full build for Linux has the local node: use that, or --node=simulated")
}

// CheckHost has nothing to check in this build.
func CheckHost(config.Config) error { return nil }

// bundled has no objects in this build.
func bundled(config.Config) (fstest.MapFS, error) { return nil, nil }

func (s *server) localSteps() localSteps { return localSteps{} }
