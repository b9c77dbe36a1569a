//go:build core

package server

import (
	"context"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/lifecycle"
)

func checkFleet(cfg config.Config, problems *config.Problems) {
	if len(cfg.Fleet.Sources) > 0 || cfg.Fleet.ReportURL != "" {
		problems.Errorf("manifests-source and report-url: only the full build has these: use that")
	}
}

func withSources(
	_ context.Context, _ leaderEnv, o manifests.Options, build func(manifests.Options) lifecycle.Service,
) (lifecycle.Service, error) {
	return build(o), nil
}

func startHeartbeat(*lifecycle.Manager, config.Config, reporter) {}

func prepareSources(config.Config) {}
