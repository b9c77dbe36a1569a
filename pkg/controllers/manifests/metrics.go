package manifests

import (
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

// operation is a label value of lite_manifests_operations_total.
type operation string

const (
	operationApply   operation = "apply"
	operationRestore operation = "restore"
	operationReplace operation = "replace"
	operationPrune   operation = "prune"
	operationRelease operation = "release"
	operationResume  operation = "resume"
	operationFail    operation = "fail"
)

var (
	filesGauge = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "lite_manifests_files", Help: "Manifest files, by state.",
	}, []string{"state"})
	objectsGauge = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "lite_manifests_objects", Help: "Objects that are applied, not applied, held back from pruning, paused, or being deleted.",
	}, []string{"state"})
	problemsGauge = metrics.NewGauge(&metrics.GaugeOpts{
		Name: "lite_manifests_problems", Help: "Problems with the manifests. Any makes lite degraded.",
	})
	operationsCounter = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "lite_manifests_operations_total", Help: "Changes made to objects, and attempts that failed.",
	}, []string{"operation"})
)

var registerMetrics = sync.OnceFunc(func() {
	legacyregistry.MustRegister(filesGauge, objectsGauge, problemsGauge, operationsCounter)
	for _, op := range []operation{
		operationApply, operationRestore, operationReplace, operationPrune, operationRelease, operationResume, operationFail,
	} {
		operationsCounter.WithLabelValues(string(op))
	}
})

func countOperation(op operation) { operationsCounter.WithLabelValues(string(op)).Inc() }

func setGauges(r *Report) {
	counts := map[State]int{}
	for _, f := range r.Files {
		counts[f.State]++
	}
	for _, state := range states {
		filesGauge.WithLabelValues(string(state)).Set(float64(counts[state]))
	}
	s := r.Summary()
	objectsGauge.WithLabelValues("applied").Set(float64(s.Applied))
	objectsGauge.WithLabelValues("unapplied").Set(float64(s.Objects - s.Applied))
	objectsGauge.WithLabelValues("held").Set(float64(s.Held))
	objectsGauge.WithLabelValues("paused").Set(float64(len(r.Paused)))
	objectsGauge.WithLabelValues("deleting").Set(float64(len(r.Deleting)))
	problemsGauge.Set(float64(len(r.problems())))
}
