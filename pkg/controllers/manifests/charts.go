package manifests

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lite/lite/pkg/controllers/manifests/cluster"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/status"
)

// defineEvery is the least time between two attempts to add the CRDs of charts.
const defineEvery = 5 * time.Second

// defineCharts has the CRDs of charts added once a file needs them, and again if they go.
func (l *loop) defineCharts(ctx context.Context) {
	needed, missing := false, l.chartsDefined.IsZero() || l.chartsErr != nil
	for gvk := range l.wanted {
		if gvk.Group == chart.Group && (gvk.Kind == chart.Kind || gvk.Kind == chart.ConfigKind) {
			_, known := l.tracker.Watched(parse.Kind(gvk.GroupKind()))
			needed, missing = true, missing || !known
		}
	}
	if !needed || !missing || l.options.DefineCharts == nil {
		return
	}
	if time.Since(l.chartsDefined) >= defineEvery {
		l.chartsErr, l.chartsDefined = l.options.DefineCharts(ctx), time.Now()
		l.tracker.Rediscover(chart.Group)
	}
	if !errors.Is(l.chartsErr, chart.ErrOtherController) && !errors.Is(l.chartsErr, chart.ErrCoreBuild) {
		l.planBy(l.chartsDefined.Add(defineEvery))
	}
}

// chartObstacle says why nothing will install a target that is a chart.
func (l *loop) chartObstacle(t *plan.Target) error {
	if t.Key.Kind.Group != chart.Group {
		return nil
	}
	failure := l.objects[t.Key].failure
	if errors.Is(l.chartsErr, chart.ErrOtherController) && t.Content().Chart == "" && (failure == nil || failure.Waits != cluster.OnKind) {
		return nil
	}
	return l.chartsErr
}

// withCharts returns a report in which a file is only as far as the releases of its HelmCharts.
func (r *Report) withCharts(charts []status.Chart) *Report {
	merged := *r
	merged.Charts, merged.Files = charts, slices.Clone(r.Files)
	for i := range merged.Files {
		f := &merged.Files[i]
		f.Errors = slices.Clip(f.Errors)
		for _, t := range f.charts {
			at := slices.IndexFunc(charts, func(c status.Chart) bool { return c.Namespace == t.Key.Namespace && c.Name == t.Key.Name })
			switch {
			case at < 0 || charts[at].State == status.ChartPending:
				f.worsen(StatePending)
				f.Applied--
			case charts[at].State == status.ChartFailed:
				f.fail(StateFailed, t, 0, charts[at].Message)
				f.Applied--
			}
		}
	}
	return &merged
}
