//go:build linux && !core

package server

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/lite/lite/pkg/node/containerd"
	"github.com/lite/lite/pkg/node/cri"
	"github.com/lite/lite/pkg/node/host"
	"github.com/lite/lite/pkg/node/images"
	"github.com/lite/lite/pkg/status"
)

const (
	// runtimePatience bounds the start's wait for a runtime that does not answer.
	runtimePatience = 30 * time.Second
	tendEvery       = 10 * time.Second
	// hungAfter outlasts a stalled disk, which a restart would not help.
	hungAfter = 5 * time.Minute
)

// startRuntime does not fail for the runtime's sake: the API is needed to mend
// things, and the kubelet starts whenever the runtime does answer.
func (n *localNode) startRuntime(ctx context.Context) (err error) {
	if n.runtime, err = cri.Dial(n.kubelet.ContainerRuntimeEndpoint); err != nil {
		return err
	}
	n.parts.onStop(n.runtime.Close)
	part := n.parts.add("runtime", containerd.StopGrace)
	if n.cfg.Local.RuntimeEndpoint == "" {
		if err := n.startContainerd(part); err != nil {
			return err
		}
	}
	part.run(n.tendRuntime)

	began := time.Now()
	if err := n.runtime.Await(ctx, func(cause error) error {
		if time.Since(began) > runtimePatience {
			return cause
		}
		return n.containerdFailure()
	}); err != nil {
		n.log.Error("no pod can run yet", "err", err)
		return nil
	}
	return await(ctx, n.runtimeReady)
}

func (n *localNode) containerdFailure() error {
	if n.daemon == nil {
		return nil
	}
	return n.daemon.LastFailure()
}

func (n *localNode) startContainerd(part *part) error {
	if n.network.OwnCNI {
		if err := n.network.InstallPlugin(); err != nil {
			return fmt.Errorf("installing the CNI plugin: %w", err)
		}
	}
	c := containerd.Config{
		Root: filepath.Join(n.cfg.DataDir.Node(), "containerd"), RunDir: host.RunDir, SandboxImage: images.SandboxImage,
		SystemdCgroups: n.kubelet.CgroupDriver == "systemd", MayLowerOOMScore: host.MayLowerOOMScore(),
	}
	c.CNIBin, c.CNIConf = n.network.PluginDirs()
	if err := c.Write(); err != nil {
		return fmt.Errorf("configuring containerd: %w", err)
	}
	n.daemon = &containerd.Daemon{RunDir: host.RunDir, Log: n.log}
	n.importer = &images.Importer{Dir: n.cfg.DataDir, Runtime: n.runtime.Images, Load: c.Import, Log: n.log}
	pin, err := images.Pinner{Runtime: n.runtime.Images, Pinned: n.importer.Pinned, Sync: c.Sync}.Listen(imageSocket)
	if err != nil {
		return err
	}
	part.run(n.daemon.Run)
	part.run(pin)
	part.run(func(ctx context.Context) error {
		if err := await(ctx, n.runtimeReady); err != nil {
			return err
		}
		return n.importer.Run(ctx)
	})
	return nil
}

// tendRuntime readies the runtime for the kubelet, and then looks after it.
func (n *localNode) tendRuntime(ctx context.Context) error {
	if n.awaitRuntime(ctx); ctx.Err() != nil {
		return nil
	}
	forget := func(ctx context.Context, beforeKubelet bool) {
		call, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if err := n.runtime.ForgetTheFuture(call, beforeKubelet); err != nil {
			n.log.Debug("cannot look through the containers", "err", err)
		}
	}
	forget(ctx, true)
	// So the kubelet pulls nothing that is at hand.
	if n.importer != nil {
		n.importer.Pass(ctx)
	}
	close(n.runtimeReady)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		n.awaitRuntime(ctx)
		forget(ctx, false)
	}, tendEvery)
	return nil
}

// awaitRuntime returns once it answers or ctx ends. A containerd of lite's that hangs is killed meanwhile.
func (n *localNode) awaitRuntime(ctx context.Context) {
	since := time.Now()
	_ = n.runtime.Await(ctx, func(error) error {
		if time.Since(since) > hungAfter && n.daemon != nil {
			n.daemon.Kill()
			since = time.Now()
		}
		return nil
	})
}

func (n *localNode) reportRuntime(ctx context.Context, r *status.Report) (problems []string) {
	r.LocalNode = &status.LocalNode{Name: n.node.Name, Address: n.keeper.HostAddress(), OwnNetwork: n.network.OwnCNI}
	var err error
	switch r.LocalNode.Runtime, err = n.runtime.Version(ctx); {
	case err == nil:
	case n.daemon == nil:
		problems = append(problems, err.Error()+": start it, with its CRI plugin on")
	default:
		problems = append(problems, cmp.Or(n.daemon.LastFailure(), err).Error()+": lite keeps starting it")
	}
	if n.importer != nil {
		return append(problems, n.importer.Problems()...)
	}
	r.Warnings = append(r.Warnings, "with container-runtime-endpoint, lite imports no images, and the pods' network and the sandbox image are those of that runtime's configuration")
	return problems
}
