package registration

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/lite/lite/pkg/config"
)

// Marks are the labels and taints of the settings. They are put on the Node once in each run, so that kubectl can change them meanwhile.
type Marks struct {
	labels  []config.Label
	taints  []corev1.Taint
	applied bool
}

// NewMarks returns those of node-label and node-taint.
func NewMarks(cfg config.Config) *Marks {
	return &Marks{labels: cfg.NodeLabels, taints: cfg.NodeTaints}
}

// Onto returns copies of labels and taints that have the marks too, unless those have been applied.
func (m *Marks) Onto(labels map[string]string, taints []corev1.Taint) (map[string]string, []corev1.Taint) {
	merged, taints := map[string]string{}, slices.Clone(taints)
	maps.Copy(merged, labels)
	if m == nil || m.applied {
		return merged, taints
	}
	for _, label := range m.labels {
		merged[label.Key] = label.Value
	}
	for _, taint := range m.taints {
		if i := slices.IndexFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }); i >= 0 {
			taints[i].Value = taint.Value
		} else {
			taints = append(taints, taint)
		}
	}
	return merged, taints
}

// all is for a new Node.
func (m *Marks) all() *Marks {
	if m == nil {
		return nil
	}
	return &Marks{labels: m.labels, taints: m.taints}
}

func (m *Marks) forget() {
	if m != nil {
		m.applied = true
	}
}
