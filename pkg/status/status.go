// Package status holds the types of `lite status`, which features report into. It imports nothing of lite's.
package status

import (
	"fmt"
	"net/netip"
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
	Servers     []string   `json:"servers,omitempty"`
	Node        string     `json:"node,omitempty"`
	LocalNode   *LocalNode `json:"localNode,omitempty"`
	Parts       []Part     `json:"parts,omitempty"`
	Controllers []string   `json:"controllers,omitempty"`
	Manifests   *Manifests `json:"manifests,omitempty"`
	Sources     []Source   `json:"sources,omitempty"`
	Charts      []Chart    `json:"charts,omitempty"`
	Pods        *Pods      `json:"pods,omitempty"`
	// Findings are what keeps the site from working, on a cluster with real nodes.
	Findings []Finding `json:"findings,omitempty"`
	Memory   *Memory   `json:"memory,omitempty"`

	// The data directory gives these too.
	Version      string        `json:"version,omitempty"`
	Datastore    *Datastore    `json:"datastore,omitempty"`
	Disk         *Disk         `json:"disk,omitempty"`
	Backups      *Backups      `json:"backups,omitempty"`
	Certificates []Certificate `json:"certificates,omitempty"`
	Upgrade      *Upgrade      `json:"upgrade,omitempty"`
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
	// OwnNetwork means that lite connects the pods, and NetworkPolicy that it also enforces those.
	OwnNetwork    bool `json:"ownNetwork"`
	NetworkPolicy bool `json:"networkPolicy"`
	// RunningPods holds the UIDs of the pods that have a running container. It is nil if the runtime does not say.
	RunningPods map[string]bool `json:"-"`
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

// AddPart records a part that has started. A problem makes it, and the whole, degraded.
func (r *Report) AddPart(name string, problems []string) {
	part := Part{Name: name, State: Ready, Problems: problems}
	if len(problems) > 0 {
		part.State, r.State = Degraded, Degraded
	}
	r.Parts, r.Problems = append(r.Parts, part), append(r.Problems, problems...)
}

// Warnf adds a warning.
func (r *Report) Warnf(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}
