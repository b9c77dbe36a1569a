//go:build linux

package agent

import (
	"cmp"

	"github.com/lite/lite/pkg/config"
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

func registriesProblem(err error) string { return err.Error() + ": mend that, as pulls fail meanwhile" }
