// Package server starts each role in order, stops it in reverse, and owns readiness.
// It can run once in a process, as upstream keeps global state.
package server

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/logging"
	"github.com/lite/lite/pkg/memory"
	"github.com/lite/lite/pkg/status"
	"github.com/lite/lite/pkg/systemd"
	"github.com/lite/lite/pkg/upstream/queuemetrics"
	"github.com/lite/lite/pkg/version"
)

// Process is what the server needs from the process around it.
type Process struct {
	Log      *slog.Logger
	Upstream *logging.Upstream
	Started  time.Time
	// OnReady is called once, and must not block.
	OnReady func(status.Report)
}

// statusEvery is how often `systemctl status` is brought up to date.
const statusEvery = time.Minute

// Run serves until ctx ends or something fails.
func Run(ctx context.Context, c Checked, p Process) error {
	if err := c.cfg.BypassProxy(); err != nil {
		return err
	}
	notifier, tuner := systemd.Take(), memory.Tune(p.Log)
	if !c.cfg.WorkqueueMetrics {
		queuemetrics.Disable()
	}
	m := lifecycle.NewManager(context.Background(), p.Log, lifecycle.DefaultGrace)
	m.Plan(partNames(c.cfg)...)
	m.OnProgress = func(waitingFor string) { notifier.SetStatus("starting: " + waitingFor) }
	p.Log.Info("starting lite", "version", version.Lite(), "kubernetes", version.Kubernetes, "dataDir", c.cfg.DataDir)

	// Upstream may call klog.Fatal in any constructor, and that call never returns.
	startCtx, abandonStart := context.WithCancel(ctx)
	var role started
	startEnded := make(chan error, 1)
	go func() {
		defer tuner.Tighten()()
		var err error
		role, err = startRole(startCtx, m, c, host{started: p.Started, watchdog: notifier.Watchdog, memory: tuner})
		startEnded <- cmp.Or(err, startCtx.Err())
	}()
	progress := startProgress{parts: &m.Parts, notifier: notifier, log: p.Log, upstream: p.Upstream, began: p.Started}
	ticker := time.NewTicker(progressEvery)
	defer ticker.Stop()

	var err error
	for err == nil && ctx.Err() == nil {
		select {
		case err = <-startEnded:
			startEnded = nil
			ticker.Stop()
			if err == nil {
				_ = os.Remove(c.cfg.DataDir.LastError()) // usually there is none
				p.Upstream.SetQuiet(false)
				p.OnReady(becomeReady(ctx, m, role, notifier, tuner))
				startHeartbeat(m, c.cfg, role.report)
			}
		case <-ticker.C:
			progress.look()
		case err = <-m.Failed():
		case err = <-p.Upstream.Fatal():
		case <-ctx.Done():
		}
	}

	p.Upstream.SetQuiet(true)
	if ctx.Err() != nil {
		err = nil
		c.node.BeforeStop(notifier)
		p.Log.Info("stopping")
		notifier.Stopping("stopped")
	} else {
		notifier.Stopping("failed: " + err.Error())
	}
	abandonStart()
	if startEnded != nil {
		select {
		case startErr := <-startEnded:
			p.Log.Debug("abandoned the start", "err", startErr)
		case <-time.After(apiGrace):
		}
	}
	return m.Stop(err)
}

// becomeReady tells systemd, and starts what only a ready server needs.
func becomeReady(ctx context.Context, m *lifecycle.Manager, role started, notifier systemd.Notifier, tuner *memory.Tuner) status.Report {
	m.AddSummary(func(_ context.Context, r *status.Report) {
		stats, warning := tuner.Stats()
		r.Memory = &stats
		if warning != "" {
			r.Warnings = append(r.Warnings, warning)
		}
	})
	m.SetReady()
	report := role.report(ctx)
	notifier.Ready(headline(report))

	m.Go("memory", tuner.Run)
	if notifier.Listens() {
		m.Go("systemd's status", func(ctx context.Context) error {
			return wait.PollUntilContextCancel(ctx, statusEvery, false, func(ctx context.Context) (bool, error) {
				notifier.SetStatus(headline(role.report(ctx)))
				return false, nil
			})
		})
	}
	if notifier.Watchdog > 0 {
		watchdog := role.watchdog
		watchdog.Log, watchdog.Period, watchdog.Feed = m.Log, notifier.Watchdog, notifier.FeedWatchdog
		m.Go("watchdog", watchdog.Run)
	}
	return report
}

func headline(r status.Report) string {
	if len(r.Problems) == 0 {
		return string(r.State) + ": " + r.URL
	}
	return string(r.State) + ": " + r.Problems[0]
}
