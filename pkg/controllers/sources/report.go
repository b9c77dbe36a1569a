package sources

import (
	"context"
	"log/slog"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/lite/lite/pkg/status"
)

// event is the reason of an Event, and a label value of lite_manifests_bundles_total.
type event string

const (
	eventApplied    event = "BundleApplied"
	eventHealthy    event = "BundleHealthy"
	eventRefused    event = "BundleRefused"
	eventUnhealthy  event = "BundleUnhealthy"
	eventRolledBack event = "BundleRolledBack"
)

// These are made by registerMetrics, so that a server with no source has none.
var (
	stateGauge, pollGauge *metrics.GaugeVec
	eventsCounter         *metrics.CounterVec
)

var registerMetrics = sync.OnceFunc(func() {
	stateGauge = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "lite_manifests_source_state", Help: "1 for the state that a source of manifests is in.",
	}, []string{"source", "state"})
	pollGauge = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "lite_manifests_source_last_poll_timestamp_seconds", Help: "When a source was last polled.",
	}, []string{"source"})
	eventsCounter = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "lite_manifests_bundles_total", Help: "What has become of bundles, by the reason of the Event.",
	}, []string{"source", "reason"})
	legacyregistry.MustRegister(stateGauge, pollGauge, eventsCounter)
})

func setGauges(s status.Source) {
	for _, state := range status.SourceStates {
		value := 0.0
		if state == s.State {
			value = 1
		}
		stateGauge.WithLabelValues(s.Name, string(state)).Set(value)
	}
	if !s.LastPoll.IsZero() {
		pollGauge.WithLabelValues(s.Name).Set(float64(s.LastPoll.Unix()))
	}
	// A counter that starts at zero shows its first rise.
	eventsCounter.WithLabelValues(s.Name, string(eventRolledBack))
}

// announce tells the log, the cluster's Events and the metrics.
func (s *source) announce(e event, message string) {
	kind, level := corev1.EventTypeWarning, slog.LevelWarn
	if e == eventApplied || e == eventHealthy {
		kind, level = corev1.EventTypeNormal, slog.LevelInfo
	}
	s.Log.Log(context.Background(), level, message)
	eventsCounter.WithLabelValues(s.name, string(e)).Inc()
	about := &corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: metav1.NamespaceSystem, Name: "lite-manifests"}
	s.Events.Event(about, kind, string(e), s.name+": "+message)
}
