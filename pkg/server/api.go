package server

import (
	"context"
	"time"

	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/server/apiserver"
	"github.com/lite/lite/pkg/status"
)

// apiGrace is how long the API server may take to stop.
const apiGrace = 700 * time.Millisecond

// startAPI builds the features of every server and then the API server, and returns once that is healthy.
func startAPI(ctx context.Context, m *lifecycle.Manager, o apiserver.Options, env serverEnv, l listener, a addresses, s store) error {
	m.Begin("api")
	api := env.API
	transformers, err := startEncryption(m, env.Config, s)
	if err != nil {
		return err
	}
	deps := apiserver.Dependencies{
		Listener: l.Listener, Endpoint: a.endpoint, Datastore: s.Store, Transformers: transformers,
		Own: m.Routes, Readiness: readiness(&m.Parts),
	}
	if env.Config.Datastore.Shared() {
		deps.Readiness = append(deps.Readiness, apiserver.ReadyzCheck("revision", func() bool { return !s.Stats().Lagging }))
	}
	m.AddCheck(func(ctx context.Context, _ *status.Report) []string {
		problems := api.Blockers(ctx)
		if err := api.Health(ctx); err != nil {
			problems = append(problems, "API server: "+err.Error()+": see lite's log, and `lite kubectl get --raw '/readyz?verbose'`")
		}
		return problems
	})
	group := m.Group("API server")
	group.Grace = apiGrace
	startFeatures, err := serverFeatures.Enabled(env.Config).Build(m, env, m.Routes)
	if err != nil {
		return err
	}
	if err := api.Build(group.Context, o, deps); err != nil {
		return err
	}
	group.Go(api.Run)
	if err := api.WaitUntilHealthy(ctx); err != nil {
		return err
	}
	m.Log.Info("serving the API", "url", l.url)
	if err := retireNodes(ctx, env.Config, env.Clients.Admin("node").CoreV1().Nodes(),
		api.Informers().Core().V1().Nodes().Lister(), m.Log); err != nil {
		return err
	}
	return startFeatures(ctx)
}
