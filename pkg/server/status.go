package server

import (
	"context"
	"net/http"
	"os"
	"time"

	"k8s.io/apiserver/pkg/server/healthz"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/server/apiserver"
	"github.com/lite/lite/pkg/status"
	"github.com/lite/lite/pkg/version"
)

// reporter answers `lite status`.
type reporter func(context.Context) status.Report

// serveStatus adds the route and the metrics of a process that is reached at url.
func serveStatus(m *lifecycle.Manager, cfg config.Config, url string, started time.Time) reporter {
	report := func(ctx context.Context) status.Report {
		r := status.Report{
			Problems: []string{}, Warnings: []string{}, DataDir: string(cfg.DataDir), PID: os.Getpid(),
			URL: url, Kubeconfig: cfg.WriteKubeconfig, Role: string(cfg.Role), Node: string(cfg.Node),
			Version: version.Lite(), KubernetesVersion: version.Kubernetes, UptimeSeconds: int64(time.Since(started).Seconds()),
		}
		m.Report(ctx, &r)
		return r
	}
	m.Routes.HandleFunc("GET "+status.Path, func(w http.ResponseWriter, r *http.Request) { admin.WriteJSON(w, report(r.Context())) })
	registerStatusMetrics(report)
	return report
}

// returns fails if something holds on to a lock. Servers that are out of reach are no reason for a restart.
func (report reporter) returns(ctx context.Context) error {
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		report(ctx)
	}()
	return channel.Await(ctx, answered)
}

// readiness makes /readyz pass when lite is ready, and not before.
func readiness(parts *lifecycle.Parts) (checks []healthz.HealthChecker) {
	for _, name := range parts.Names() {
		checks = append(checks, apiserver.ReadyzCheck(name, func() bool { return parts.Started(name) }))
	}
	return checks
}
