// Package sources pulls bundles of manifests, hands each to the manifests controller as a directory, and takes back one that
// does not become healthy.
package sources

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	events "k8s.io/client-go/tools/record"

	"github.com/lite/lite/pkg/bundle"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/manifest/device"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/oci/registries"
	"github.com/lite/lite/pkg/status"
)

// Options configure a Controller.
type Options struct {
	config.Fleet
	// Dir is where bundles are kept.
	Dir        string
	Registries registries.Source
	Device     *device.Device
	Manifests  Manifests
	Workloads  Workloads
	Events     events.EventRecorder
	// Secrets are those of kube-system.
	Secrets corev1.SecretInterface
	// Shared is set if another server may have applied a newer bundle than this one has.
	Shared bool
	Log    *slog.Logger
}

// Manifests is the controller that applies the directories.
type Manifests interface {
	Vet(ctx context.Context, root, place string) ([]manifests.Problem, error)
	Refresh(context.Context) error
	Files(dir string) ([]manifests.File, []status.Chart)
	Declares(parse.Key) bool
}

// Controller follows all sources.
type Controller struct {
	// Swap is held while a directory is made to show another bundle.
	Swap    sync.Mutex
	sources []*source
}

// New makes each directory show the bundle that it did before, so that a start needs no network.
func New(ctx context.Context, o Options) (*Controller, error) {
	registerMetrics()
	c := &Controller{}
	for _, address := range o.Sources {
		s, err := newSource(ctx, o, address, &c.Swap)
		if err != nil {
			return nil, fmt.Errorf("manifests-source: %s: %w", address.Name(), err)
		}
		c.sources = append(c.sources, s)
	}
	unlinkAllBut(o.Dir, c.Dirs())
	return c, nil
}

// Dirs are in rising priority.
func (c *Controller) Dirs() (dirs []string) {
	for _, s := range c.sources {
		dirs = append(dirs, s.store.link())
	}
	return dirs
}

// Run works until ctx ends. The manifests controller must be running.
func (c *Controller) Run(ctx context.Context) {
	var all sync.WaitGroup
	for _, s := range c.sources {
		all.Go(func() { s.run(ctx) })
	}
	all.Wait()
}

// Status says how each source stands.
func (c *Controller) Status() (all []status.Source) {
	for _, s := range c.sources {
		all = append(all, *s.shown.Load())
	}
	return all
}

// KeepsData is part of manifests.Sources.
func (c *Controller) KeepsData(dir string) bool {
	return slices.ContainsFunc(c.sources, func(s *source) bool { return s.store.link() == dir && s.keepsData.Load() })
}

// Check is for `lite status`. A link that is down is only a warning, as long as there is a bundle to run.
func (c *Controller) Check(_ context.Context, r *status.Report) (problems []string) {
	r.Sources = c.Status()
	for _, s := range r.Sources {
		switch {
		case s.Error == "":
		case s.Digest != "" && s.State == status.SourceUnreachable:
			r.Warnf("%s: %s", s.Name, s.Error)
		default:
			problems = append(problems, s.Name+": "+s.Error)
		}
	}
	return problems
}

// Sync returns when the sources have been polled, and what they offer has been taken or not.
func (c *Controller) Sync(ctx context.Context, o manifests.SyncOptions) error {
	var names []string
	chosen := slices.DeleteFunc(slices.Clone(c.sources), func(s *source) bool {
		names = append(names, s.name)
		return o.Source != "" && s.name != config.Source(o.Source).Name()
	})
	if len(chosen) == 0 || o.Archive != nil && len(chosen) > 1 {
		return fmt.Errorf("pass --source with one of %s", strings.Join(names, ", "))
	}
	for _, s := range chosen {
		r := request{force: o.Force, done: make(chan error, 1)}
		if o.Archive != nil {
			var err error
			if r.offer, err = bundle.FromReader(o.Archive, []byte(o.Signature), s.Dir); err != nil {
				return err
			}
		}
		if err := s.ask(ctx, r); err != nil {
			return err
		}
	}
	return nil
}
