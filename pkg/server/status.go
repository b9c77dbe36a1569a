package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/health"
	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/server/apiserver"
	"github.com/lite/lite/pkg/status"
	"github.com/lite/lite/pkg/version"
)

func (s *server) report(ctx context.Context) status.Report {
	r := status.Report{
		State: status.Ready, Problems: []string{}, Warnings: []string{},
		DataDir: string(s.cfg.DataDir), PID: os.Getpid(), URL: s.url, Kubeconfig: s.cfg.WriteKubeconfig, Role: string(s.cfg.Role), Node: string(s.cfg.Node),
		Version: version.Lite(), KubernetesVersion: version.Kubernetes,
		UptimeSeconds: int64(time.Since(s.process.Started).Seconds()),
	}
	// A start is asked after many times a second, and has no CPU to spare.
	if !s.ready.Load() {
		r.State, r.Problems = status.Starting, []string{"waiting for the part " + s.waitingFor()}
		if obstacle := s.obstacle.Load(); obstacle != nil {
			r.Problems[0] += ": " + *obstacle
		}
		for i, step := range s.steps {
			r.Parts = append(r.Parts, status.Part{Name: step.name, State: status.Starting})
			if s.isDone(i) {
				r.Parts[i].State = status.Ready
			}
		}
		return r
	}
	steps := s.steps
	if s.api != nil && s.hasRealNodes() {
		steps = append(slices.Clip(steps), step{name: "workloads", report: s.reportWorkloads})
	}
	for _, step := range steps {
		part := status.Part{Name: step.name, State: status.Ready}
		if step.report != nil {
			part.Problems = step.report(ctx, &r)
		}
		if len(part.Problems) > 0 {
			part.State, r.State = status.Degraded, status.Degraded
		}
		r.Parts, r.Problems = append(r.Parts, part), append(r.Problems, part.Problems...)
	}
	if s.api != nil {
		s.countPods(&r)
	}
	stats, warning := s.memory.Stats()
	if r.Memory = &stats; warning != "" {
		r.Warnings = append(r.Warnings, warning)
	}
	return r
}

// isDone holds the last step back until the server is ready, so that both are seen at once.
func (s *server) isDone(step int) bool {
	return s.ready.Load() || step < min(int(s.done.Load()), len(s.steps)-1)
}

func (s *server) waitingFor() string { return s.steps[min(int(s.done.Load()), len(s.steps)-1)].name }

// readiness makes /readyz pass when lite is ready, and not before.
func (s *server) readiness() (parts []apiserver.Readiness) {
	for i, step := range s.steps {
		parts = append(parts, apiserver.Readiness{Name: step.name, Ready: func() bool { return s.isDone(i) }})
	}
	return parts
}

func (s *server) reportDataDir(_ context.Context, r *status.Report) []string {
	if pki.ReportClock(r); s.sqlite != nil {
		backup.Report(r, s.cfg.DataDir)
	}
	return nil
}

func (s *server) reportAPI(ctx context.Context, _ *status.Report) []string {
	problems := s.api.Blockers(ctx)
	if err := s.api.Health(ctx); err != nil {
		problems = append(problems, "API server: "+err.Error()+": see lite's log, and `lite kubectl get --raw '/readyz?verbose'`")
	}
	return problems
}

func (s *server) countPods(r *status.Report) {
	// Listing a cache by no label cannot fail.
	cached := s.api.Informers().Core().V1()
	pods, _ := cached.Pods().Lister().List(labels.Everything())
	nodes, _ := cached.Nodes().Lister().List(labels.Everything())
	r.Pods = &status.Pods{}
	for _, pod := range pods {
		switch pod.Status.Phase {
		case corev1.PodPending:
			r.Pods.Pending++
		case corev1.PodRunning:
			r.Pods.Running++
			if node, _ := cached.Nodes().Lister().Get(pod.Spec.NodeName); health.Serves(pod, node, localRuntime(r)) {
				r.Pods.Ready++
			}
		case corev1.PodSucceeded:
			r.Pods.Succeeded++
		case corev1.PodFailed:
			r.Pods.Failed++
		default:
			r.Pods.Unknown++
		}
	}
	if r.Pods.Pending > 0 && len(nodes) == 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("there is no node for %s: start lite as root with --node=local to run them, or with --node=simulated to have them reported as running", english.Plural(r.Pods.Pending, "pending pod", "")))
	}
}

func (s *server) serveStatus(w http.ResponseWriter, r *http.Request) {
	writeJSON(w, s.report(r.Context()))
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // the client has gone
}
