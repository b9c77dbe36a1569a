//go:build !core

package server

import (
	"cmp"
	"context"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/clients"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/controllers/sources"
	"github.com/lite/lite/pkg/heartbeat"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/oci/registries"
	"github.com/lite/lite/pkg/signing"
	"github.com/lite/lite/pkg/status"
)

// checkFleet only warns: a lost key must not keep a device from running what it has.
func checkFleet(cfg config.Config, problems *config.Problems) {
	if _, err := signing.ReadKeys(cfg.Fleet.PublicKeys); err != nil {
		problems.Warnf("manifests-public-key: no bundle is taken until this is mended: %v", err)
	}
}

// prepareSources comes before the node starts, which then watches the directory for modules.
func prepareSources(cfg config.Config) {
	if len(cfg.Fleet.Sources) > 0 {
		_ = atomicfile.MkdirAll(cfg.DataDir.Sources(), 0o700) // each source tries again, and says why it cannot
	}
}

func registriesOf(cfg config.Config) registries.Source {
	r := cfg.Runtime
	return registries.Source{File: cmp.Or(r.Registries, config.DefaultRegistries), Required: r.Registries != "", OnlyMirrors: r.OnlyMirrors}
}

// withSources builds the manifests' service, with a directory for each source below the local ones.
func withSources(
	ctx context.Context, env leaderEnv, o manifests.Options, build func(manifests.Options) lifecycle.Service,
) (lifecycle.Service, error) {
	cfg := env.Config
	if len(cfg.Fleet.Sources) == 0 {
		return build(o), nil
	}
	client := env.Clients.Admin("manifests")
	pulled, err := sources.New(ctx, sources.Options{
		Fleet: cfg.Fleet, Dir: cfg.DataDir.Sources(), Registries: registriesOf(cfg), Device: o.Reader.Device, Manifests: env.Manifests,
		Workloads: sources.NewWorkloads(client, env.Informers, env.Log), Events: clients.Recorder(ctx, client, "manifests"),
		Secrets: client.CoreV1().Secrets(metav1.NamespaceSystem), Shared: cfg.Elects(), Log: env.Log,
	})
	if err != nil {
		return lifecycle.Service{}, err
	}
	o.Sources, o.Dirs, o.Reader.Bundles, o.Reader.Swap = pulled, append(pulled.Dirs(), o.Dirs...), pulled.Dirs(), &pulled.Swap
	applier := build(o)
	service := applier
	service.Run = func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		var pulling sync.WaitGroup
		defer pulling.Wait()
		defer cancel()
		pulling.Go(func() {
			env.Informers.Start(ctx.Done())
			env.Informers.WaitForCacheSyncWithContext(ctx)
			if channel.Await(ctx, applier.Ready) == nil {
				pulled.Run(ctx)
			}
		})
		return applier.Run(ctx)
	}
	service.Health = func(ctx context.Context, r *status.Report) []string {
		return slices.Concat(pulled.Check(ctx, r), applier.Health(ctx, r))
	}
	return service, nil
}

// startHeartbeat is for a process of any role that is ready.
func startHeartbeat(m *lifecycle.Manager, cfg config.Config, report reporter) {
	if cfg.Fleet.ReportURL == "" {
		return
	}
	d := deviceOf(cfg)
	sender := &heartbeat.Sender{
		URL: cfg.Fleet.ReportURL, Interval: cfg.Fleet.ReportInterval, Name: d.Name, Labels: d.Labels, Status: report, Log: m.Log,
	}
	m.AddSummary(sender.Check)
	m.Go("heartbeat", sender.Run)
}
