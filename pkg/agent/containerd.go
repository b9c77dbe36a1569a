//go:build linux

package agent

import (
	"cmp"
	"path/filepath"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/node/host"
	"github.com/lite/lite/pkg/node/images"
	"github.com/lite/lite/pkg/node/runtime/containerd"
	"github.com/lite/lite/pkg/oci/registries"
)

func registriesOf(cfg config.Config) registries.Source {
	r := cfg.Runtime
	return registries.Source{File: cmp.Or(r.Registries, config.DefaultRegistries), Required: r.Registries != "", OnlyMirrors: r.OnlyMirrors}
}

// hostRuntimes lists those beside runc that lite's own containerd gets.
func hostRuntimes(cfg config.Config) []containerd.Runtime {
	if cfg.Node != config.NodeLocal || cfg.Local.RuntimeEndpoint != "" {
		return nil
	}
	return containerd.FindRuntimes()
}

func (o options) containerd() containerd.Config {
	c := containerd.Config{
		Root: filepath.Join(o.cfg.DataDir.Node(), "containerd"), RunDir: host.RunDir, SandboxImage: images.SandboxImage,
		SystemdCgroups: o.kubelet.CgroupDriver == "systemd", MayLowerOOMScore: host.MayLowerOOMScore(),
		Runtimes: hostRuntimes(o.cfg), DefaultRuntime: o.cfg.Runtime.Default, Additions: o.cfg.Runtime.ContainerdConfig,
	}
	c.CNIBin, c.CNIConf = o.network.PluginDirs()
	return c
}

// checkRuntime only warns of the registries: the API and the pods that have their images work without them.
func (o options) checkRuntime(problems *config.Problems) {
	if err := registriesOf(o.cfg).Check(); err != nil {
		problems.Warnf("private-registry: %s", registriesProblem(err))
	}
	if r := o.cfg.Runtime; r.Default != "" || r.ContainerdConfig != "" {
		_, err := o.containerd().Text()
		problems.Add("configuring containerd", err)
	}
}

func registriesProblem(err error) string { return err.Error() + ": mend that, as pulls fail meanwhile" }
