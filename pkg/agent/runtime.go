//go:build linux

package agent

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/node/host"
	"github.com/lite/lite/pkg/node/images"
	"github.com/lite/lite/pkg/node/runtime/containerd"
	"github.com/lite/lite/pkg/node/runtime/cri"
	"github.com/lite/lite/pkg/status"
)

const (
	// runtimeTimeout bounds the start's wait for a runtime that does not answer.
	runtimeTimeout = 30 * time.Second
	checkEvery     = 10 * time.Second
	// hungAfter outlasts a stalled disk, which a restart would not help.
	hungAfter = 5 * time.Minute
)

// runtime is what the kubelet runs pods with: a router, and behind it containerd and WebAssembly.
type runtime struct {
	options  options
	log      *slog.Logger
	router   *cri.Router
	client   *cri.Client // of the router
	importer *images.Importer
	mounts   *mountGuard
	wasmName string
	// ready is closed when the kubelet may start.
	ready chan struct{}

	containers *cri.Client        // nil on a host with no container runtime
	daemon     *containerd.Daemon // nil unless that is lite's own
}

// newRuntime starts nothing.
func newRuntime(m *lifecycle.Manager, o options, pods typed.PodsGetter) (*runtime, error) {
	client, err := cri.Dial(o.kubelet.ContainerRuntimeEndpoint)
	if err != nil {
		return nil, err
	}
	m.Defer(client.Close)
	importer, mounts := &images.Importer{Dir: o.cfg.DataDir, Log: m.Log}, &mountGuard{runtime: client, pods: pods}
	return &runtime{
		options: o, log: m.Log, client: client, importer: importer, mounts: mounts, ready: make(chan struct{}),
		router: &cri.Router{Pinned: importer.Pinned, AdmitMount: mounts.admit},
	}, nil
}

// start does not fail for the runtime's sake: the API is needed to mend
// things, and the kubelet starts whenever the runtime does answer.
func (r *runtime) start(ctx context.Context, m *lifecycle.Manager, name string, address func() netip.Addr) error {
	m.Begin("runtime")
	m.AddCheck(func(ctx context.Context, report *status.Report) []string {
		report.LocalNode = &status.LocalNode{
			Name: name, Address: address(), Wasm: r.wasmName,
			OwnNetwork: r.options.network.OwnCNI, NetworkPolicy: r.options.cfg.EnforcesPolicies(),
		}
		return r.check(ctx, report)
	})
	if err := r.addContainers(m); err != nil {
		return err
	}
	route, err := r.router.Listen(host.RouterSocket)
	if err != nil {
		return err
	}
	group := m.Group("runtime")
	group.Grace = containerd.StopGrace
	if r.daemon != nil {
		group.Go(r.daemon.Run)
	}
	group.Go(route)
	group.Go(r.supervise)
	group.Go(func(ctx context.Context) error {
		if err := channel.Await(ctx, r.ready); err != nil {
			return err
		}
		return r.importer.Run(ctx)
	})

	began := time.Now()
	err = r.answering().Await(ctx, func(cause error) error {
		if time.Since(began) > runtimeTimeout {
			return cause
		} else if r.daemon != nil {
			return r.daemon.LastFailure()
		}
		return nil
	})
	if err != nil {
		r.log.Error("no pod can run yet", "err", err)
		return nil
	}
	return channel.Await(ctx, r.ready)
}

// answering is the runtime that has to answer before pods can run.
func (r *runtime) answering() *cri.Client { return cmp.Or(r.containers, r.client) }

func (r *runtime) addContainers(m *lifecycle.Manager) (err error) {
	o := r.options
	own := o.cfg.Local.RuntimeEndpoint == ""
	if lacks := host.LackingForContainers(); own && lacks != nil {
		r.router.NoContainers = fmt.Errorf("this node runs only WebAssembly, in pods with `runtimeClassName: wasm`; "+
			"containers need %s, and then a restart of lite", strings.Join(lacks, "; "))
		r.log.Info(r.router.NoContainers.Error())
		return nil
	}
	r.containers, err = cri.Dial(o.kubelet.ContainersEndpoint)
	if err != nil {
		return err
	}
	m.Defer(r.containers.Close)
	r.router.Containers = r.containers
	if !own {
		return nil
	}
	c := o.containerd()
	if err := c.Write(); err != nil {
		return fmt.Errorf("configuring containerd: %w", err)
	}
	r.router.AroundPull = (&containerd.Relay{Registries: registriesOf(o.cfg), RunDir: host.RunDir}).Around
	r.daemon = &containerd.Daemon{RunDir: host.RunDir, Log: r.log}
	r.importer.Containers, r.router.AfterPull = &images.Containerd{Runtime: r.containers.Images, Load: c.Import}, c.Sync
	return nil
}

// supervise readies the runtime for the kubelet, and then looks after it.
func (r *runtime) supervise(ctx context.Context) error {
	r.await(ctx)
	if ctx.Err() != nil {
		return nil
	}
	forget := func(ctx context.Context, beforeKubelet bool) {
		call, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if err := r.client.RemoveFutureContainers(call, beforeKubelet); err != nil {
			r.log.Debug("cannot look through the containers", "err", err)
		}
	}
	forget(ctx, true)
	// So the kubelet pulls nothing that is at hand.
	r.importer.Sync(ctx)
	close(r.ready)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		r.await(ctx)
		forget(ctx, false)
	}, checkEvery)
	return nil
}

// await returns once it answers or ctx ends. A containerd of lite's that hangs is killed meanwhile.
func (r *runtime) await(ctx context.Context) {
	since := time.Now()
	_ = r.answering().Await(ctx, func(error) error {
		if time.Since(since) > hungAfter && r.daemon != nil {
			r.daemon.Kill()
			since = time.Now()
		}
		return nil
	})
}

func (r *runtime) check(ctx context.Context, report *status.Report) (problems []string) {
	if running, err := r.client.RunningPods(ctx); err == nil {
		report.LocalNode.RunningPods = running
	}
	report.Warnings = append(report.Warnings, r.importer.Warnings()...)
	if err := registriesOf(r.options.cfg).Check(); err != nil {
		problems = append(problems, registriesProblem(err))
	}
	if r.containers == nil {
		report.Warnings = append(report.Warnings, r.router.NoContainers.Error())
		return append(problems, r.importer.Problems()...)
	}
	var err error
	report.LocalNode.Runtime, err = r.containers.Version(ctx)
	switch {
	case err == nil:
	case r.daemon == nil:
		problems = append(problems, err.Error()+": start it, with its CRI plugin on")
	default:
		problems = append(problems, cmp.Or(r.daemon.LastFailure(), err).Error()+": lite keeps starting it")
	}
	if r.daemon == nil {
		report.Warnings = append(report.Warnings, "with container-runtime-endpoint, lite imports no container images, "+
			"and the pods' network and the sandbox image are those of that runtime's configuration")
	}
	return append(problems, r.importer.Problems()...)
}
