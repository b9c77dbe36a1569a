//go:build linux && !core

package server

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/lite/lite/pkg/node/containerd"
	"github.com/lite/lite/pkg/node/cri"
	"github.com/lite/lite/pkg/node/host"
	"github.com/lite/lite/pkg/node/images"
	"github.com/lite/lite/pkg/status"
)

// runtimePatience is for another's runtime, which may be booting beside lite.
const runtimePatience = 30 * time.Second

func (n *localNode) startRuntime(ctx context.Context) (err error) {
	if n.runtime, err = cri.Dial(n.kubelet.ContainerRuntimeEndpoint); err != nil {
		return err
	}
	n.parts.onStop(n.runtime.Close)
	if n.cfg.Local.RuntimeEndpoint == "" {
		return n.startContainerd(ctx)
	}
	began := time.Now()
	return n.runtime.Await(ctx, func(cause error) error {
		if time.Since(began) < runtimePatience {
			return nil
		}
		return fmt.Errorf("%w: start it with its CRI plugin on, or leave out --container-runtime-endpoint", cause)
	})
}

func (n *localNode) startContainerd(ctx context.Context) error {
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
	n.parts.add("containerd", containerd.StopGrace).run(n.daemon.Run)
	if err := n.runtime.Await(ctx, func(error) error { return n.daemon.LastFailure() }); err != nil {
		return err
	}

	// The kubelet starts after the first pass, so that it pulls nothing that is at hand.
	n.importer = &images.Importer{Dir: n.cfg.DataDir, Runtime: n.runtime.Images, Load: c.Import, Log: n.log}
	n.importer.Pass(ctx)
	pin, err := images.Pinner{Runtime: n.runtime.Images, Pinned: n.importer.Pinned}.Listen(imageSocket)
	if err != nil {
		return err
	}
	part := n.parts.add("images", partGrace)
	part.run(pin)
	part.run(n.importer.Run)
	return nil
}

func (n *localNode) reportRuntime(ctx context.Context, r *status.Report) (problems []string) {
	r.LocalNode = &status.LocalNode{Name: n.node.Name, Address: n.keeper.HostAddress()}
	var err error
	if r.LocalNode.Runtime, err = n.runtime.Version(ctx); err != nil {
		if problems = []string{err.Error()}; n.daemon != nil && n.daemon.LastFailure() != nil {
			problems[0] = n.daemon.LastFailure().Error() + ": lite keeps starting it"
		}
	}
	if n.importer != nil {
		return append(problems, n.importer.Problems()...)
	}
	r.Warnings = append(r.Warnings, "with container-runtime-endpoint, lite imports no images, and the pods' network and the sandbox image are those of that runtime's configuration")
	return problems
}
