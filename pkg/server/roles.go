package server

import (
	"context"
	"net/http"
	"net/netip"
	"time"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/clients"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/kube"
	"github.com/lite/lite/pkg/health"
	"github.com/lite/lite/pkg/lastrun"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/memory"
	"github.com/lite/lite/pkg/node/storage"
	"github.com/lite/lite/pkg/server/apiserver"
	"github.com/lite/lite/pkg/systemd"
)

// started is what a role leaves for the process to look after.
type started struct {
	report reporter
	// watchdog has the role's probes.
	watchdog systemd.Watchdog
}

// host is what a role takes from the process.
type host struct {
	started time.Time
	// watchdog is systemd's period, or 0.
	watchdog time.Duration
	memory   *memory.Tuner
}

func startRole(ctx context.Context, m *lifecycle.Manager, c Checked, h host) (started, error) {
	switch c.cfg.Role {
	case config.RoleAgent:
		return startAgent(ctx, m, c, h)
	case config.RoleControllers:
		return startControllersOnly(ctx, m, c, h)
	}
	return startServer(ctx, m, c, h)
}

// checkHost comes before the data directory is opened, so it leaves its own cause for `lite status`.
func (c Checked) checkHost(m *lifecycle.Manager) error {
	err := c.node.CheckHost(m)
	if err != nil {
		lastrun.Refused(c.cfg.DataDir, err)
	}
	return err
}

// startServer is the roles all and api.
func startServer(ctx context.Context, m *lifecycle.Manager, c Checked, h host) (_ started, failure error) {
	cfg, node := c.cfg, c.node
	if err := c.checkHost(m); err != nil {
		return started{}, err
	}
	dir, err := openDataDir(ctx, m, cfg)
	if err != nil {
		return started{}, err
	}
	podsAddress, nodeAddress, err := node.StartNetwork(ctx, m)
	if err != nil {
		return started{}, err
	}
	addresses := addresses{cfg: cfg, pods: podsAddress, node: nodeAddress}

	// The keys of a shared store come from it, and no client should wait at a port meanwhile.
	var store store
	if cfg.Datastore.Shared() {
		store, err = joinSharedStore(ctx, m, cfg, dir.backups)
		if err != nil {
			return started{}, err
		}
	}
	listener, err := listen(m, cfg, podsAddress)
	if err != nil {
		return started{}, err
	}
	if cfg.Envtest.StandIn {
		held := holdClients(listener.Listener)
		listener.Listener = held
		defer func() {
			if failure == nil {
				held.release()
			}
		}()
	}
	if err := startCertificates(m, cfg, c.keys, addresses, listener.url); err != nil {
		return started{}, err
	}
	if !cfg.Datastore.Shared() {
		store, err = openSQLite(ctx, m, cfg, dir.backups, node.EndPods)
		if err != nil {
			return started{}, err
		}
	}

	report := serveStatus(m, cfg, listener.url, h.started)
	leader := newLeader(m, c, dir.serverID)
	api := apiserver.New(listener.url, store.local(), h.memory)
	node.Extend(api)
	node.BackUpWith(dir.backups)
	m.AddSummary(health.NewSite(api.Informers(), storage.Stranded, h.started).Report)
	env := serverEnv{
		Config: cfg, Keys: c.keys, API: api, Clients: clients.Factory{For: api.ClientConfig, Rate: cfg.Rate()}, Log: m.Log,
		Address: func() netip.AddrPort {
			return netip.AddrPortFrom(addresses.outwardEndpoint(), listener.port)
		}, Manifests: &leader.manifests, Status: report,
	}
	if err := startAPI(ctx, m, c.apiOptions, env, listener, addresses, store); err != nil {
		return started{}, err
	}
	if store.local() != nil {
		m.AddCheck(h.memory.Check)
	}
	role := started{
		report: report, watchdog: systemd.Watchdog{API: api.Alive, Datastore: store.ping, Disk: systemd.NewDiskProbe(cfg.DataDir.DB())},
	}

	switch {
	case cfg.Role == config.RoleAPI:
		return role, nil
	case cfg.Elects():
		if err := startElection(ctx, m, leader, env.Clients); err != nil {
			return started{}, err
		}
		return role, node.Start(ctx, m, env.Clients, api.Informers(), h.watchdog)
	}

	// An only server leads for good, and on the API server's own informers.
	term := leader.newTerm(m, kube.API{ClientConfig: api.ClientConfig, Only: api})
	controllers, err := term.startControllers(ctx)
	if err != nil {
		return started{}, err
	}
	if err := term.startScheduler(ctx, controllers); err != nil {
		return started{}, err
	}
	if err := node.Start(ctx, m, env.Clients, controllers.Informers(), h.watchdog); err != nil {
		return started{}, err
	}
	return role, term.startManifests(ctx, controllers)
}

// startControllersOnly is the role controllers.
func startControllersOnly(ctx context.Context, m *lifecycle.Manager, c Checked, h host) (started, error) {
	dir, err := openDataDir(ctx, m, c.cfg)
	if err != nil {
		return started{}, err
	}
	leader := newLeader(m, c, dir.serverID)
	port, err := startAdminPort(m, c.cfg, c.remote.Proxy(), h.started)
	if err != nil {
		return started{}, err
	}
	if err := port.connect(ctx, m, c.remote); err != nil {
		return started{}, err
	}
	err = startElection(ctx, m, leader, clients.Factory{For: c.remote.ClientConfig, Rate: c.cfg.Rate()})
	return started{report: port.report, watchdog: systemd.Watchdog{API: port.report.returns}}, err
}

// startAgent is the role agent: the local node, with a member of a cluster in place of the control plane.
func startAgent(ctx context.Context, m *lifecycle.Manager, c Checked, h host) (started, error) {
	if err := c.checkHost(m); err != nil {
		return started{}, err
	}
	if _, err := openDataDir(ctx, m, c.cfg); err != nil {
		return started{}, err
	}
	port, err := startAdminPort(m, c.cfg, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, admin.OnAgent.Error(), http.StatusConflict)
	}), h.started)
	if err != nil {
		return started{}, err
	}
	err = c.node.JoinAndStart(ctx, m, h.watchdog)
	return started{report: port.report, watchdog: systemd.Watchdog{API: port.report.returns}}, err
}

// partNames lists in advance the parts that the functions above begin, for the status of a start and for /readyz.
func partNames(cfg config.Config) (names []string) {
	switch cfg.Role {
	case config.RoleAgent:
		return []string{"host", "data-dir", "listener", "health", "join", "network", "relay", "node-services", "runtime", "node"}
	case config.RoleControllers:
		return []string{"data-dir", "listener", "health", "api", "controllers"}
	}
	add := func(has bool, more ...string) {
		if has {
			names = append(names, more...)
		}
	}
	local, shared, only := cfg.Node == config.NodeLocal, cfg.Datastore.Shared(), cfg.Role == config.RoleAll && !cfg.Elects()
	add(local, "host")
	add(true, "data-dir")
	add(local, "network")
	add(shared, "datastore", "listener", "certificates", "api")
	add(!shared, "listener", "certificates", "datastore", "api")
	add(cfg.Role == config.RoleAll, "controllers")
	add(only, "scheduler")
	add(local, "node-services", "runtime")
	add(cfg.Node != config.NodeNone, "node")
	add(only, "manifests")
	return names
}
