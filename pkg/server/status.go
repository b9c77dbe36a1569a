package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/lite/lite/pkg/status"
	"github.com/lite/lite/pkg/version"
)

// slowStart is how often a start that drags on says what it is waiting for.
const slowStart = 20 * time.Second

func (s *server) announce(ctx context.Context, systemd notifySocket) {
	s.process.Upstream.SetQuiet(false)
	s.ready.Store(true)
	systemd.notify("READY=1\nSTATUS=")
	s.process.OnReady(s.report(ctx))
}

func (s *server) reportSlowStart(systemd notifySocket) {
	s.process.Upstream.SetQuiet(false)
	s.log.Warn("still starting", "waitingFor", *s.step.Load())
	systemd.notify(fmt.Sprintf("STATUS=waiting for %s\nEXTEND_TIMEOUT_USEC=%d", *s.step.Load(), (3 * slowStart).Microseconds()))
}

func (s *server) report(ctx context.Context) status.Report {
	r := status.Report{
		State: status.Ready, Problems: []string{},
		DataDir: string(s.cfg.DataDir), PID: os.Getpid(), URL: s.url, Kubeconfig: s.cfg.WriteKubeconfig, Node: string(s.cfg.Node),
		Version: version.Lite(), KubernetesVersion: version.Kubernetes,
		UptimeSeconds: int64(time.Since(s.process.Started).Seconds()),
	}
	if !s.ready.Load() {
		r.State, r.Problems = status.Starting, []string{"waiting for " + *s.step.Load()}
		return r
	}
	r.Controllers = s.controllers.Names()
	if err := s.api.Health(ctx); err != nil {
		r.Problems = append(r.Problems, "API server: "+err.Error())
	}
	s.reportDatastore(&r)
	s.reportManifests(&r)
	if len(r.Problems) > 0 {
		r.State = status.Degraded
	}
	return r
}

func (s *server) serveStatus(w http.ResponseWriter, r *http.Request) {
	writeJSON(w, s.report(r.Context()))
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // the client has gone
}
