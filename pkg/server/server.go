// Package server starts lite's parts in order, stops them in reverse, and owns
// readiness. It can run once in a process, as upstream keeps global state.
package server

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers"
	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/logging"
	"github.com/lite/lite/pkg/memory"
	"github.com/lite/lite/pkg/node/simulated"
	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/server/apiserver"
	"github.com/lite/lite/pkg/status"
	"github.com/lite/lite/pkg/upstream/queuemetrics"
	"github.com/lite/lite/pkg/version"
)

// Process is what the server needs from the process around it.
type Process struct {
	Log      *slog.Logger
	Upstream *logging.Upstream
	Started  time.Time
	// OnReady is called once, and must not block.
	OnReady func(status.Report)
}

type server struct {
	Checked
	log     *slog.Logger
	process Process
	parts   parts
	systemd systemd
	memory  *memory.Tuner
	// own serves the paths under /lite/. Parts add to it as they start.
	own *http.ServeMux

	listener    net.Listener
	url         string
	keeper      *pki.Keeper
	publishedCA []byte // the server authority that pods are told to trust
	store       *datastore.Store
	api         *apiserver.Server
	controllers *controllers.Manager
	simulated   *simulated.Node
	manifests   *manifests.Controller

	// The local node sets these, before the parts that read them start.
	podsAddress netip.Addr // where pods find the API
	nodeAddress func() netip.Addr
	apiGroup    apiserver.Group

	locked atomic.Bool // the data directory
	steps  []step
	done   atomic.Int32 // how many of the steps are
	ready  atomic.Bool  // every field above is set for good
}

// Run serves until ctx ends or a part fails.
func Run(ctx context.Context, checked Checked, process Process) error {
	s := &server{
		Checked: checked, log: process.Log, process: process, own: http.NewServeMux(),
		parts: newParts(process.Log), systemd: takeSystemd(), memory: memory.Tune(process.Log),
	}
	if !s.cfg.WorkqueueMetrics {
		queuemetrics.Disable()
	}
	s.steps = s.startOrder()
	s.own.HandleFunc("GET "+status.Path, s.serveStatus)
	legacyregistry.CustomMustRegister(&statusCollector{server: s})
	s.log.Info("starting lite", "version", version.Lite(), "kubernetes", version.Kubernetes, "dataDir", s.cfg.DataDir)

	// Upstream may call klog.Fatal in any constructor, and that call never returns.
	startCtx, abandonStart := context.WithCancel(ctx)
	started := make(chan error, 1)
	go func() { started <- s.start(startCtx) }()
	watch := s.watchStart()
	defer watch.ticker.Stop()

	var err error
	for err == nil && ctx.Err() == nil {
		select {
		case err = <-started:
			started = nil
			watch.ticker.Stop()
			if err == nil {
				s.announce(ctx)
			}
		case <-watch.ticker.C:
			watch.look()
		case err = <-s.parts.failed:
		case err = <-process.Upstream.Fatal():
		case <-ctx.Done():
		}
	}
	process.Upstream.SetQuiet(true)
	if ctx.Err() != nil {
		err = nil
		s.log.Info("stopping")
	}
	s.announceStop(err)
	abandonStart()
	if started != nil {
		select {
		case startErr := <-started:
			s.log.Debug("abandoned the start", "err", startErr)
		case <-time.After(apiGrace):
		}
	}
	return s.parts.stop(err)
}

// A step of the start leaves one part running. Its name is the part's in
// `lite status` and in /readyz.
type step struct {
	name string
	run  func(context.Context) error
	// report adds what is known of the running part, and returns its problems.
	report func(context.Context, *status.Report) []string
}

// localSteps are those that --node=local adds.
type localSteps struct{ first, beforeListener, afterScheduler []step }

func (s *server) startOrder() []step {
	var node localSteps
	switch s.cfg.Node {
	case config.NodeLocal:
		node = s.localSteps()
	case config.NodeSimulated:
		node.afterScheduler = []step{{"node", s.startSimulatedNode, nil}}
	}
	return slices.Concat(
		node.first,
		[]step{{"data-dir", s.lockDataDir, s.reportDataDir}},
		node.beforeListener,
		[]step{
			{"listener", s.listen, nil},
			{"certificates", s.startKeeper, s.reportCertificates},
			{"datastore", s.startDatastore, s.reportDatastore},
			{"api", s.startAPIServer, s.reportAPI},
			{"controllers", s.startControllers, s.reportControllers},
			{"scheduler", s.startScheduler, s.reportPods},
		},
		node.afterScheduler,
		[]step{{"manifests", s.startManifests, s.reportManifests}},
	)
}

func (s *server) start(ctx context.Context) error {
	for _, step := range s.steps {
		s.systemd.setStatus("starting: " + step.name)
		if err := step.run(ctx); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		s.done.Add(1)
	}
	return nil
}

func (s *server) lockDataDir(context.Context) error {
	lock, err := s.cfg.DataDir.Lock()
	if err == nil {
		s.parts.onStop(lock.Unlock)
		s.locked.Store(true)
	}
	return err
}

func (s *server) startAPIServer(ctx context.Context) error {
	transformers, err := s.secretTransformers()
	if err != nil {
		return err
	}
	given := apiserver.Parts{
		Listener: s.listener, URL: s.url, Endpoint: s.endpoint,
		Datastore: s.store, Transformers: transformers, Own: s.own, Readiness: s.readiness(), Group: s.apiGroup,
	}
	if s.cfg.Node == config.NodeSimulated {
		s.simulated = simulated.New(s.cfg.ClusterCIDRs)
		given.Filter, given.CheckDial = s.simulated.Filter, s.simulated.CheckDial
	}
	part := s.parts.add("API server", apiGrace)
	if s.api, err = apiserver.New(part.ctx, s.apiOptions, given); err != nil {
		return err
	}
	part.run(s.api.Run)
	if err := s.api.WaitUntilHealthy(ctx); err != nil {
		return err
	}
	s.log.Info("serving the API", "url", s.url)
	return nil
}

func (s *server) startControllers(ctx context.Context) (err error) {
	if err := s.retireNodes(ctx); err != nil {
		return err
	}
	part := s.parts.add("controllers", partGrace)
	if s.controllers, err = controllers.New(part.ctx, s.controllerOptions, s.api); err != nil {
		return err
	}
	part.run(s.controllers.Run)
	return await(ctx, s.controllers.Ready())
}

func (s *server) startScheduler(ctx context.Context) error {
	part := s.parts.add("scheduler", partGrace)
	scheduler, err := controllers.NewScheduler(part.ctx, s.schedulerOptions, s.api, s.controllers.Informers())
	if err != nil {
		return err
	}
	part.run(scheduler.Run)
	if err := await(ctx, scheduler.Ready()); err != nil {
		return err
	}
	rate := s.cfg.ControllerRate()
	s.log.Info("running the controllers and the scheduler", "controllers", len(s.controllers.Names()), "qpsEach", rate.QPS)
	return nil
}

func (s *server) startSimulatedNode(ctx context.Context) error {
	s.parts.add("simulated node", partGrace).run(func(ctx context.Context) error {
		return s.simulated.Run(ctx, s.adminConfig("simulated-node"), s.controllers.Informers())
	})
	if err := await(ctx, s.simulated.Ready()); err != nil {
		return err
	}
	s.log.Info("simulating a node: no container runs", "node", simulated.Name)
	return nil
}

// await returns once ready is closed, or ctx ends.
func await(ctx context.Context, ready <-chan struct{}) error {
	select {
	case <-ready:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
