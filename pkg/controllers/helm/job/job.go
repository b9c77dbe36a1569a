// Package job runs Helm in a child process, so that a chart costs the server no memory and a runaway template harms only itself.
// The child's side is package worker.
package job

import (
	"cmp"
	"os"
	"time"

	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/memory"
)

// Program is the name under which lite is the child.
const Program = "lite-helm"

// CPULimit is the child's.
const CPULimit = 10 * time.Minute

// MemoryLimit is the child's. It is to fail by itself before the kernel must kill, at which systemd may stop the whole service.
func MemoryLimit() int64 {
	const least, most = 192 << 20, 512 << 20
	return max(least, min(most, cmp.Or(memory.Available(os.DirFS("/"))/2, most)))
}

// Action is what the child is to do.
type Action string

// The actions.
const (
	// Apply installs or upgrades.
	Apply     Action = "apply"
	Uninstall Action = "uninstall"
	// Preview renders the chart against the cluster, and Render with none. Neither changes anything.
	Preview Action = "preview"
	Render  Action = "render"
)

// Job is the child's input.
type Job struct {
	Action          Action
	Name, Namespace string
	// Spec has what a HelmChartConfig overrides. Of its values, only Set counts.
	Spec    chart.Spec
	Timeout time.Duration
	// Values are in rising priority.
	Values []Values
	// Owner, Inputs and Source are for the release's labels.
	Owner, Inputs, Source string
	// Path is that of a local chart, whose Digest is Source.
	Path   string
	Access Access
	// Confined is set for a user who may not read the host's files.
	Confined bool
	// KeepData spares the objects of protected kinds that allow pruning, too.
	KeepData bool
	// KubeVersion is for Render.
	KubeVersion string
	// API and Token are the child's way to the cluster, while it runs.
	API, Token string
}

// Values is one values file.
type Values struct {
	// From names it in errors.
	From, Text string
	Secret     bool
}

// Access is what a download needs.
type Access struct {
	CAs, Username, Password, DockerConfig string
}

// Result is the child's output.
type Result struct {
	Error string
	// Touched means that a revision was made, so that objects may have changed.
	Touched bool
	// Chart, Version and Revision describe the release that is deployed now, if any.
	Chart, Version string
	Revision       int
	// Kept names the objects that have left the release and stay, as deleting them would take data along.
	Kept []string
	// Repaired names those that had been deleted, and are back.
	Repaired []string
	// Before and After are the release's manifests, for a Preview.
	Before, After string
}
