package status

// ChartState is how far a HelmChart has come.
type ChartState string

// The states of a HelmChart.
const (
	ChartDeployed  ChartState = "deployed"
	ChartPending   ChartState = "pending"
	ChartFailed    ChartState = "failed"
	ChartPaused    ChartState = "paused"
	ChartUnmanaged ChartState = "unmanaged"
)

// Chart is a HelmChart and its release, which has the same name and is in the namespace Target.
type Chart struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Target    string `json:"targetNamespace"`
	// File is the manifest that declares it, if one does.
	File    string     `json:"file,omitempty"`
	State   ChartState `json:"state"`
	Message string     `json:"message,omitempty"`
	// Chart, Version and Revision are those of the last release that succeeded.
	Chart    string `json:"chart,omitempty"`
	Version  string `json:"version,omitempty"`
	Revision int    `json:"revision,omitempty"`
}
