// Package status defines what `lite status` reports, and gets it.
package status

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore"
)

// Path is where a running server gives its Report.
const Path = "/lite/status"

// State sums a server up.
type State string

// The states. Ready and Degraded both mean that the API serves, the
// controllers run, the default service account exists, and the first pass over
// the manifests is over.
const (
	Down     State = "down"
	Starting State = "starting"
	Ready    State = "ready"
	Degraded State = "degraded"
)

// Report is the output of `lite status -o json`.
type Report struct {
	State State `json:"state"`
	// Problems says why the state is not Ready, one line for each cause.
	Problems []string `json:"problems"`
	DataDir  string   `json:"dataDir"`

	PID               int                `json:"pid,omitempty"`
	Version           string             `json:"version,omitempty"`
	KubernetesVersion string             `json:"kubernetesVersion,omitempty"`
	URL               string             `json:"url,omitempty"`
	Kubeconfig        string             `json:"kubeconfig,omitempty"`
	UptimeSeconds     int64              `json:"uptimeSeconds,omitempty"`
	Node              string             `json:"node,omitempty"`
	Controllers       []string           `json:"controllers,omitempty"`
	Datastore         *datastore.Stats   `json:"datastore,omitempty"`
	Manifests         *manifests.Summary `json:"manifests,omitempty"`
}

// Up reports whether the server has finished starting.
func (r Report) Up() bool { return r.State == Ready || r.State == Degraded }

// answerTimeout bounds one question, since a starting server has a port that does not answer yet.
const answerTimeout = 5 * time.Second

// Get asks the server that has the data directory. It fails only if the
// directory cannot be read.
func Get(ctx context.Context, dir datadir.Dir) (Report, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	pid, held, err := dir.Holder()
	if err != nil {
		return Report{}, err
	}
	if !held {
		return Report{State: Down, DataDir: string(dir), Problems: []string{admin.NotRunning(dir).Error()}}, nil
	}
	var report Report
	client, err := admin.Connect(dir)
	if err == nil {
		err = client.Call(ctx, http.MethodGet, Path, nil, &report)
	}
	if err != nil {
		report = Report{State: Starting, DataDir: string(dir), PID: pid, Problems: []string{"the API does not answer yet: " + err.Error()}}
		if errors.Is(err, admin.ErrNotRunning) {
			report.State = Down
		}
	}
	return report, nil
}

// Wait asks until the server is up or ctx ends, and returns the last answer.
func Wait(ctx context.Context, dir datadir.Dir) (Report, error) {
	report, err := Get(ctx, dir)
	for err == nil && !report.Up() {
		select {
		case <-ctx.Done():
			return report, nil
		case <-time.After(50 * time.Millisecond):
		}
		var next Report
		if next, err = Get(ctx, dir); ctx.Err() == nil || next.Up() {
			report = next
		}
	}
	return report, err
}
