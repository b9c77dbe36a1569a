// Package server starts lite's parts in order, stops them in reverse, and owns
// readiness. It can run once in a process, as upstream keeps global state.
package server

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/datastore/bootstrap"
	"github.com/lite/lite/pkg/datastore/sqlite"
	"github.com/lite/lite/pkg/logging"
	"github.com/lite/lite/pkg/memory"
	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/server/apiserver"
	"github.com/lite/lite/pkg/simulated"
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

	identity    string // among several servers
	listener    net.Listener
	url         string
	keeper      *pki.Keeper
	publishedCA []byte // the server authority that pods are told to trust
	store       datastore.Store
	sqlite      *sqlite.Store   // the same store, or nil
	backups     *backups        // of that
	sharedKeys  *bootstrap.Keys // of any other
	api         *apiserver.Server
	simulated   *simulated.Node
	// clientConfig reaches the API, wherever that is, and cache is for the parts that are not duties.
	clientConfig func(user string, groups ...string) *rest.Config
	cache        informers.SharedInformerFactory
	onDuty       atomic.Pointer[duties] // nil while another process has them

	// The local node sets these, before the parts that read them start.
	podsAddress netip.Addr // where pods find the API
	nodeAddress func() netip.Addr

	locked atomic.Bool // the data directory
	steps  []step
	done   atomic.Int32 // how many of the steps are
	ready  atomic.Bool  // every field above is set for good

	// lastEnd says how the last server ended, if that is worth a warning.
	lastEnd string

	obstacle atomic.Pointer[string] // what the current step waits for
	stopping atomic.Bool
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
	s.serveManifests()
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
	s.stopping.Store(true)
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

func (s *server) start(ctx context.Context) error {
	for _, step := range s.steps {
		s.systemd.setStatus("starting: " + step.name)
		if err := step.run(ctx); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		s.obstacle.Store(nil)
		s.done.Add(1)
	}
	return nil
}

// waiting tells `lite status` and systemd why the current step is not done. The start's watch logs it.
func (s *server) waiting(cause error) {
	text := cause.Error()
	if earlier := s.obstacle.Swap(&text); earlier == nil || *earlier != text {
		s.systemd.setStatus("starting: " + text)
	}
}

func (s *server) lockDataDir(ctx context.Context) error {
	lock, err := s.cfg.DataDir.Lock()
	if err != nil {
		return err
	}
	s.parts.onStop(lock.Unlock)
	s.locked.Store(true)
	sqlite.MakeRoom(backup.StoreOptions(s.cfg.DataDir))
	s.recordRun()
	if s.cfg.Elects() && s.cfg.Role != config.RoleAgent {
		if err := s.loadIdentity(); err != nil {
			return err
		}
	}
	if !s.cfg.Role.ServesAPI() {
		return s.cfg.DataDir.Stamp()
	}
	// A restore that was interrupted brings its own keys.
	if finished, err := backup.Resume(s.cfg.DataDir); err != nil {
		return err
	} else if finished {
		s.log.Warn("finished a restore that was interrupted")
	}
	if err := bootstrap.CheckDir(s.cfg); err != nil {
		return err
	}
	if s.cfg.Datastore.Shared() {
		return s.cfg.DataDir.Stamp()
	}
	return s.beginBackups(ctx)
}

func (s *server) startAPIServer(ctx context.Context) error {
	transformers, err := s.secretTransformers()
	if err != nil {
		return err
	}
	given := apiserver.Parts{
		Listener: s.listener, URL: s.url, Endpoint: s.endpoint,
		Datastore: s.store, Transformers: transformers, Own: s.own, Readiness: s.readiness(),
	}
	if s.cfg.Datastore.Shared() {
		current := func() bool { return !s.store.Stats().Lagging }
		given.Readiness = append(given.Readiness, apiserver.Readiness{Name: "revision", Ready: current})
	}
	s.addNodeParts(&given)
	given.Admission = s.admission()
	if s.cfg.Node == config.NodeSimulated {
		s.simulated = simulated.New(s.cfg.ClusterCIDRs)
		given.Filter, given.CheckDial = s.simulated.Filter, s.simulated.CheckDial
	}
	part := s.parts.add("API server", apiGrace)
	if s.api, err = apiserver.New(part.ctx, s.apiOptions, given); err != nil {
		return err
	}
	s.clientConfig, s.cache = s.api.ClientConfig, s.api.Informers()
	s.serveAgents()
	part.run(s.api.Run)
	if err := s.api.WaitUntilHealthy(ctx); err != nil {
		return err
	}
	s.log.Info("serving the API", "url", s.url)
	return s.retireNodes(ctx)
}

func (s *server) startSimulatedNode(ctx context.Context) error {
	s.parts.add("simulated node", partGrace).run(func(ctx context.Context) error {
		return s.simulated.Run(ctx, s.adminConfig("simulated-node"), s.cache)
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

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
