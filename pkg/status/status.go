// Package status defines what `lite status` reports, and gets it.
package status

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"time"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/health"
	"github.com/lite/lite/pkg/memory"
	"github.com/lite/lite/pkg/pki"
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

// Report is the output of `lite status -o json`, so fields are only ever added.
type Report struct {
	State State `json:"state"`
	// Problems says why the state is not Ready, one line for each cause.
	Problems []string `json:"problems"`
	// Warnings are worth knowing, but do not change the state.
	Warnings []string `json:"warnings"`
	DataDir  string   `json:"dataDir"`

	// Only a server that answers gives these.
	PID               int       `json:"pid,omitempty"`
	KubernetesVersion string    `json:"kubernetesVersion,omitempty"`
	URL               string    `json:"url,omitempty"`
	Kubeconfig        string    `json:"kubeconfig,omitempty"`
	UptimeSeconds     int64     `json:"uptimeSeconds,omitempty"`
	Role              string    `json:"role,omitempty"`
	Election          *Election `json:"election,omitempty"`
	// Servers are those of a role that has no API of its own, starting with the one in use.
	Servers     []string           `json:"servers,omitempty"`
	Node        string             `json:"node,omitempty"`
	LocalNode   *LocalNode         `json:"localNode,omitempty"`
	Parts       []Part             `json:"parts,omitempty"`
	Controllers []string           `json:"controllers,omitempty"`
	Manifests   *manifests.Summary `json:"manifests,omitempty"`
	Pods        *Pods              `json:"pods,omitempty"`
	// Findings are what keeps the site from working, on a cluster with real nodes.
	Findings []health.Finding `json:"findings,omitempty"`
	Memory   *memory.Stats    `json:"memory,omitempty"`

	// The data directory gives these too.
	Version      string            `json:"version,omitempty"`
	Datastore    *datastore.Stats  `json:"datastore,omitempty"`
	Disk         *Disk             `json:"disk,omitempty"`
	Backups      *Backups          `json:"backups,omitempty"`
	Certificates []pki.Certificate `json:"certificates,omitempty"`
}

// Part is the state of one part of a server: Starting, Ready or Degraded.
type Part struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Problems are among those of the Report.
	Problems []string `json:"problems,omitempty"`
}

// Election is how the processes that could run the controllers stand.
type Election struct {
	// Candidate is this one's name in the Lease.
	Candidate string `json:"candidate"`
	// Leader is empty if none has renewed the Lease in time.
	Leader string `json:"leader"`
}

// LocalNode describes the node of --node=local.
type LocalNode struct {
	Name    string     `json:"name"`
	Address netip.Addr `json:"address"`
	// Runtime is the name and version of the one for containers, if it answers, and Wasm of that for WebAssembly.
	Runtime string `json:"runtime,omitempty"`
	Wasm    string `json:"wasm,omitempty"`
	// OwnNetwork means that lite connects the pods, and so no NetworkPolicy is enforced.
	OwnNetwork bool `json:"ownNetwork"`
	// Pods is for the server's own checks.
	Pods health.Runtime `json:"-"`
}

// Pods counts the pods by phase.
type Pods struct {
	Pending   int `json:"pending"`
	Running   int `json:"running"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Unknown   int `json:"unknown"`
	// Ready counts those of the running pods that serve: they pass their probes, on a node that answers.
	Ready int `json:"ready"`
}

// Up reports whether the server has finished starting.
func (r Report) Up() bool { return r.State == Ready || r.State == Degraded }

// answerTimeout bounds one question, since a starting server has a port that does not answer yet.
const answerTimeout = 5 * time.Second

// Get asks the server that has the data directory, or else reads the
// directory. It fails only if that cannot be read.
func Get(ctx context.Context, dir datadir.Dir) (Report, error) {
	report, answered, err := ask(ctx, dir)
	if err == nil && !answered {
		report.addAtRest(dir)
	}
	return report, err
}

func ask(ctx context.Context, dir datadir.Dir) (report Report, answered bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	pid, _, err := dir.Holder()
	if err != nil {
		return Report{}, false, err
	}
	client, err := admin.Connect(dir)
	if err == nil {
		defer client.Close()
		if err = client.Call(ctx, http.MethodGet, Path, nil, &report); err == nil {
			return report, true, nil
		}
	}
	report = Report{State: Down, DataDir: string(dir), Problems: []string{err.Error()}, Warnings: []string{}}
	if !errors.Is(err, admin.ErrNotRunning) {
		report.State, report.PID = Starting, pid
		report.Problems[0] = "the API does not answer: " + err.Error() + ": if this lasts, see lite's log (`journalctl -u lite`)"
	}
	return report, false, nil
}

// waitEvery is the pause between the questions of Wait.
const waitEvery = 50 * time.Millisecond

// Wait asks until the server is up or ctx ends, and returns the last answer.
func Wait(ctx context.Context, dir datadir.Dir) (Report, error) {
	report, answered, err := ask(ctx, dir)
	for err == nil && !report.Up() && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(waitEvery):
			// A question that the deadline cut short says nothing new.
			if next, ok, failure := ask(ctx, dir); ctx.Err() == nil || ok {
				report, answered, err = next, ok, failure
			}
		}
	}
	if err == nil && !answered {
		report.addAtRest(dir)
	}
	return report, err
}
