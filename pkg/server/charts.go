package server

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/lite/lite/pkg/clients"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/helm"
	"github.com/lite/lite/pkg/controllers/helm/job"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/manifest/chart"
)

// newChartAuthors runs in every build and whatever is disabled, so that no stored HelmChart has an author that it gave itself.
func newChartAuthors(_ context.Context, env serverEnv) (lifecycle.Service, error) {
	if !env.Config.Envtest.StandIn {
		admin := func() kubernetes.Interface { return env.Clients.Admin("helm") }
		env.API.Admission = append(env.API.Admission, helm.Admission{Admin: admin})
	}
	return lifecycle.Service{}, nil
}

func hasCharts(config.Config) bool { return job.Available }

func firstChart(env leaderEnv) <-chan struct{} {
	return lifecycle.FirstObject[metav1.Object](env.CRDs, chart.IsOwnCRD)
}

func newCharts(ctx context.Context, env leaderEnv) (lifecycle.Service, error) {
	controller, err := helm.New(ctx, helm.Options{
		Admin: env.Clients.AdminConfig("helm"), Informers: env.Informers, Static: env.Config.DataDir.Static(),
		Events: clients.Recorder(ctx, env.Clients.Admin("helm"), config.FeatureHelm), KeepsData: env.Manifests.KeepsData, Log: env.Log,
	})
	if err != nil {
		return lifecycle.Service{}, err
	}
	env.Manifests.ShowCharts(controller.Charts)
	return lifecycle.Service{Run: controller.Run, Health: controller.Check}, nil
}

// defineCharts is called when a manifest first has a chart.
func (e leaderEnv) defineCharts(ctx context.Context) error {
	switch {
	case !job.Available:
		return chart.ErrCoreBuild
	case !e.Config.Runs(config.FeatureHelm):
		return fmt.Errorf("%w: take %s out of the setting disable", chart.ErrOtherController, config.FeatureHelm)
	}
	return helm.Define(ctx, e.Clients.AdminConfig("helm"))
}
