package lifecycle

import (
	"context"
	"net/http"
	"slices"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/config"
)

// Feature is one row in the table of a lifetime: every server, the leader, or every node. Env is what that lifetime has to offer.
type Feature[Env any] struct {
	// Name is for the log and for errors.
	Name string
	// Disable is the word of --disable that leaves it out, if there is one. Rows may share a word.
	Disable config.Feature
	// When, if set, says under which settings it has any use.
	When func(config.Config) bool
	// Objects, if set, is its file in manifests/node. The leader applies that once the cluster has a node.
	Objects string
	// FirstUse, if set, holds New back until its channel is closed. See FirstObject.
	FirstUse func(Env) <-chan struct{}
	// New takes from env what the feature's own constructor needs. ctx lasts as long as the feature.
	// An error stops lite from starting. After FirstUse it makes lite degraded, and New is tried again.
	New func(ctx context.Context, env Env) (Service, error)
}

// Service is a feature that has been built. Every field is optional.
type Service struct {
	// Run blocks until its context ends. An error before that stops lite, so what can be mended belongs in Health.
	Run func(context.Context) error
	// Ready holds up the start until it is closed.
	Ready <-chan struct{}
	// Health reports into the part of `lite status` that starts the table.
	Health Check
	// Routes adds paths under /lite/, for lite's verbs.
	Routes func(*http.ServeMux)
}

// Table is the features of one lifetime, in the order of their start.
type Table[Env any] []Feature[Env]

// Enabled returns the rows that run under a configuration.
func (t Table[Env]) Enabled(cfg config.Config) Table[Env] {
	return slices.DeleteFunc(slices.Clone(t), func(f Feature[Env]) bool {
		return !cfg.Runs(f.Disable) || f.When != nil && !f.When(cfg)
	})
}

// Words lists the rows' words of --disable.
func (t Table[Env]) Words() (words []config.Feature) {
	for _, f := range t {
		if f.Disable != "" {
			words = append(words, f.Disable)
		}
	}
	return words
}

// Objects lists the rows' files of objects.
func (t Table[Env]) Objects() (files []string) {
	for _, f := range t {
		if f.Objects != "" {
			files = append(files, f.Objects)
		}
	}
	return files
}

// Build calls the constructors. The function that it returns runs what they built, and waits until that is ready.
// In between, the caller starts whatever they have asked for or added to, such as informers or the API server.
func (t Table[Env]) Build(m *Manager, env Env, routes *http.ServeMux) (start func(context.Context) error, err error) {
	groups, services := make([]*Group, len(t)), make([]Service, len(t))
	for i, f := range t {
		groups[i] = m.Group(f.Name)
		if f.FirstUse != nil {
			services[i] = f.deferred(env, routes)
		} else if services[i], err = f.New(groups[i].Context, env); err != nil {
			return nil, err
		}
		if services[i].Routes != nil {
			services[i].Routes(routes)
		}
		if services[i].Health != nil {
			m.AddCheck(services[i].Health)
		}
	}
	return func(ctx context.Context) error {
		for i, service := range services {
			if service.Run != nil {
				groups[i].Go(service.Run)
			}
			if service.Ready != nil {
				if err := channel.Await(ctx, service.Ready); err != nil {
					return err
				}
			}
		}
		return nil
	}, nil
}
