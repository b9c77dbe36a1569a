package server

import (
	"context"
	"slices"

	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/lifecycle"
)

// serverFeatures run on every server that has an API. Those of the node's side are in pkg/agent.
var serverFeatures = slices.Concat(lifecycle.Table[serverEnv]{
	{Name: "warnings of manifests", New: newManifestWarnings},
	{Name: "authors of charts", New: newChartAuthors},
	{Name: "reports", New: newReports},
	{Name: "insecure port", When: func(c config.Config) bool { return c.Envtest.Insecure.IsValid() }, New: newInsecurePort},
}, fullServerFeatures, consoleFeatures)

// leaderFeatures run once in a cluster, beside upstream's controllers.
// The routes of one are under /lite/NAME, so a name has no spaces.
var leaderFeatures = append(lifecycle.Table[leaderEnv]{
	{Name: "charts", Disable: config.FeatureHelm, When: hasCharts, FirstUse: firstChart, New: newCharts},
}, fullLeaderFeatures...)

// DisableWords lists what --disable takes in this build.
func DisableWords() (words []string) {
	for _, word := range slices.Concat(serverFeatures.Words(), leaderFeatures.Words(), nodeWords()) {
		words = append(words, string(word))
	}
	slices.Sort(words)
	return slices.Compact(words)
}

// newManifestWarnings works on every server, whichever applies the manifests.
func newManifestWarnings(_ context.Context, env serverEnv) (lifecycle.Service, error) {
	client := func() *rest.Config { return env.Clients.AdminConfig("manifests") }
	env.API.Admission = append(env.API.Admission, manifests.DriftWarning{
		REST: client, Report: env.Manifests.Report, Bundles: env.Config.DataDir.Sources(),
	})
	return lifecycle.Service{}, nil
}
