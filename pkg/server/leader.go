package server

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/clients"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/kube"
	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/nodes"
	"github.com/lite/lite/pkg/server/apiserver"
	"github.com/lite/lite/pkg/status"
)

// leader is what runs once in a cluster: for the life of an only server, or else for one term after another.
type leader struct {
	cfg               config.Config
	controllerOptions kube.Options
	schedulerOptions  kube.SchedulerOptions
	serverID          string

	manifests manifests.Active
	// routes are those of the current term.
	routes atomic.Pointer[http.ServeMux]
}

// newLeader starts nothing. It claims the leader's routes, so that a process that does not lead can say so.
func newLeader(m *lifecycle.Manager, c Checked, serverID string) *leader {
	l := &leader{cfg: c.cfg, controllerOptions: c.controllerOptions, schedulerOptions: c.schedulerOptions, serverID: serverID}
	prepareSources(c.cfg)
	l.routes.Store(http.NewServeMux())
	claim := func(name, does string) {
		forward := func(w http.ResponseWriter, r *http.Request) {
			routes := l.routes.Load()
			if _, pattern := routes.Handler(r); pattern != "" {
				routes.ServeHTTP(w, r)
				return
			}
			http.Error(w, "this process does not "+does+" now: run that on the leader, which `lite status` names once it has started",
				http.StatusServiceUnavailable)
		}
		m.Routes.HandleFunc(apiserver.OwnPrefix+name, forward)
		m.Routes.HandleFunc(apiserver.OwnPrefix+name+"/", forward)
	}
	claim("manifests", "apply the manifests")
	for _, feature := range leaderFeatures {
		claim(feature.Name, "run "+feature.Name)
	}
	return l
}

// term is one run of the leader's work, which ends when its Manager stops.
type term struct {
	leader *leader
	m      *lifecycle.Manager
	api    kube.API
}

func (l *leader) newTerm(m *lifecycle.Manager, api kube.API) term {
	return term{leader: l, m: m, api: api}
}

func (t term) env(controllers *kube.Manager) leaderEnv {
	cfg := t.leader.cfg
	return leaderEnv{
		Config: cfg, Clients: clients.Factory{For: t.api.ClientConfig, Rate: cfg.Rate()}, Informers: controllers.Informers(), Log: t.m.Log,
		CRDs: controllers.CRDs(), Manifests: &t.leader.manifests,
	}
}

// startControllers starts upstream's, and then the leader's features.
func (t term) startControllers(ctx context.Context) (*kube.Manager, error) {
	t.m.Begin("controllers")
	t.m.Defer(func() error {
		t.leader.routes.Store(http.NewServeMux())
		return t.leader.manifests.Forget()
	})
	group := t.m.Group("controllers")
	controllers, err := kube.New(group.Context, t.leader.controllerOptions, t.api)
	if err != nil {
		return nil, err
	}
	t.m.AddCheck(func(_ context.Context, r *status.Report) []string {
		r.Controllers = controllers.Names()
		return nil
	})
	startFeatures, err := leaderFeatures.Enabled(t.leader.cfg).Build(t.m, t.env(controllers), t.leader.routes.Load())
	// Only running them ends their work queues.
	group.Go(controllers.Run)
	if err != nil {
		return nil, err
	}
	if err := channel.Await(ctx, controllers.Ready()); err != nil {
		return nil, err
	}
	return controllers, startFeatures(ctx)
}

func (t term) startScheduler(ctx context.Context, controllers *kube.Manager) error {
	t.m.Begin("scheduler")
	group := t.m.Group("scheduler")
	scheduler, err := kube.NewScheduler(group.Context, t.leader.schedulerOptions, t.api, controllers.Informers())
	if err != nil {
		return err
	}
	group.Go(scheduler.Run)
	if err := channel.Await(ctx, scheduler.Ready()); err != nil {
		return err
	}
	t.m.Log.Info("running the controllers and the scheduler",
		"controllers", len(controllers.Names()), "qpsEach", t.leader.cfg.ControllerRate().QPS)
	return nil
}

// startManifests returns after the first pass. It comes last, as a manifest may need a pod, such as a webhook's.
func (t term) startManifests(ctx context.Context, controllers *kube.Manager) error {
	t.m.Begin("manifests")
	table := lifecycle.Table[leaderEnv]{{Name: "manifests", New: t.leader.newManifests}}
	start, err := table.Build(t.m, t.env(controllers), t.leader.routes.Load())
	if err != nil {
		return err
	}
	return start(ctx)
}

func (l *leader) newManifests(ctx context.Context, env leaderEnv) (lifecycle.Service, error) {
	cfg := env.Config
	// Any other directory may be a mount point that is late, and is not lite's to make.
	if dir := cfg.DataDir.Manifests(); slices.Contains(cfg.ManifestsDirs, dir) {
		if err := atomicfile.MkdirAll(dir, 0o700); err != nil {
			env.Log.Warn(fmt.Sprintf("cannot create the manifests directory: %v", err))
		}
	}
	options := manifests.Options{
		Dirs: cfg.ManifestsDirs, REST: env.Clients.AdminConfig("manifests"), RestoredMarker: cfg.DataDir.RestoredMarker(),
		Server: l.serverID, DefineCharts: env.defineCharts, Log: env.Log,
	}
	options.Reader.Device = deviceOf(cfg)
	return withSources(ctx, env, options, func(options manifests.Options) lifecycle.Service {
		return l.manifests.Service(options, firstNode(env), func() (fstest.MapFS, error) {
			return nodeObjects(cfg, slices.Concat(serverFeatures.Enabled(cfg).Objects(), leaderFeatures.Enabled(cfg).Objects()))
		})
	})
}

// firstNode is closed once the cluster has a node of lite's. It is nil if there can be none.
func firstNode(env leaderEnv) <-chan struct{} {
	if !fullBuild || !env.Config.MayHaveNodes() {
		return nil
	}
	if env.Config.Node == config.NodeLocal {
		here := make(chan struct{})
		close(here)
		return here
	}
	return lifecycle.FirstObject(env.Informers.Core().V1().Nodes().Informer(), func(n *corev1.Node) bool {
		return n.Labels[nodes.Label] != ""
	})
}
