package server

import (
	"context"
	"slices"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/kube"
	"github.com/lite/lite/pkg/status"
)

// localSteps are those that --node=local adds.
type localSteps struct{ first, beforeListener, afterScheduler []step }

// startOrder is the whole of what each role runs.
func (s *server) startOrder() []step {
	dataDir := []step{{"data-dir", s.lockDataDir, s.reportProcess}}
	switch s.cfg.Role {
	case config.RoleAgent:
		return s.agentSteps(dataDir)
	case config.RoleControllers:
		port := &ownPort{server: s, elsewhere: s.remote.Proxy()}
		return slices.Concat(dataDir, port.steps(), []step{{"api", port.awaitRemote, s.reportRemote}}, s.electedSteps())
	}

	var node localSteps
	switch s.cfg.Node {
	case config.NodeLocal:
		node = s.localSteps()
	case config.NodeSimulated:
		node.afterScheduler = []step{{"node", s.startSimulatedNode, nil}}
	}
	listener, certificates := step{"listener", s.listen, nil}, step{"certificates", s.startKeeper, s.reportCertificates}
	base := []step{listener, certificates, {"datastore", s.startSQLite, s.reportDatastore}}
	if s.cfg.Datastore.Shared() {
		// The keys come from the store, and no client should wait at a port meanwhile.
		base = []step{{"datastore", s.joinSharedStore, s.reportDatastore}, listener, certificates}
	}
	api := slices.Concat(node.first, dataDir, node.beforeListener, base, []step{{"api", s.startAPIServer, s.reportAPI}})
	switch {
	case s.cfg.Role == config.RoleAPI:
		return api
	case s.cfg.Elects():
		return slices.Concat(api, s.electedSteps(), node.afterScheduler)
	}
	own := s.onlyServerSteps()
	return slices.Concat(api, own[:2], node.afterScheduler, own[2:])
}

// electedSteps start the duties, or stand by for them.
func (s *server) electedSteps() []step {
	l := &leadership{server: s}
	return []step{{"controllers", l.start, l.report}}
}

// onlyServerSteps are the duties with no election, on the API server's own informers.
func (s *server) onlyServerSteps() []step {
	d := &duties{server: s, stack: &s.parts, grace: partGrace}
	s.onDuty.Store(d)
	steps := d.steps()
	steps[0].run = func(ctx context.Context) error {
		d.as = kube.API{ClientConfig: s.api.ClientConfig, Only: s.api}
		if err := d.startControllers(ctx); err != nil {
			return err
		}
		s.cache = d.manager.Informers()
		return nil
	}
	return steps
}

// awaitRemote connects the role controllers to its API server.
func (p *ownPort) awaitRemote(ctx context.Context) error {
	p.clientConfig = p.remote.ClientConfig
	if err := p.remote.Await(ctx, p.waiting); err != nil {
		return err
	}
	p.log.Info("the API server is ready", "url", p.remote.URL())
	delegated, err := p.remote.Delegate(ctx, p.parts.add("delegation", partGrace).ctx, p.paths, p.waiting)
	if err == nil {
		p.delegated.Store(&delegated)
	}
	return err
}

func (s *server) reportRemote(ctx context.Context, r *status.Report) []string {
	r.Servers = []string{s.remote.URL()}
	if err := s.remote.Health(ctx); err != nil {
		return []string{err.Error()}
	}
	return nil
}
