//go:build linux

package containerd

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

const criPlugin = "io.containerd.grpc.v1.cri"

// table is a table of TOML, whose schema is containerd's.
type table = map[string]any

// withAdditions lays the user's file over lite's configuration, key by key. containerd's own imports would replace a whole plugin.
func (c Config) withAdditions(text []byte) ([]byte, error) {
	var own, added table
	if err := toml.Unmarshal(text, &own); err != nil {
		return nil, err
	}
	if c.Additions != "" {
		meta, err := toml.DecodeFile(c.Additions, &added)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.Additions, err)
		}
		if version, set := added["version"]; set && version != own["version"] {
			return nil, fmt.Errorf("%s: lite writes version %v of containerd's format: use that", c.Additions, own["version"])
		}
		for _, key := range [][]string{{"root"}, {"state"}, {"grpc", "address"}, {"plugins", criPlugin, "registry"}} {
			if meta.IsDefined(key...) {
				return nil, fmt.Errorf("%s: lite depends on its own %s: leave it out; registries belong in registries.yaml",
					c.Additions, strings.Join(key, "."))
			}
		}
		overlay(own, added)
	}
	runtimes := own
	for _, name := range []string{"plugins", criPlugin, "containerd", "runtimes"} {
		runtimes, _ = runtimes[name].(table)
	}
	if runtimes[c.DefaultRuntime] == nil {
		return nil, fmt.Errorf("the default runtime %q is not one of %s: install its program, or define it in containerd-config",
			c.DefaultRuntime, strings.Join(slices.Sorted(maps.Keys(runtimes)), ", "))
	}
	return toml.Marshal(own)
}

func overlay(base, over table) {
	for key, value := range over {
		inner, isTable := value.(table)
		if existing, both := base[key].(table); isTable && both {
			overlay(existing, inner)
		} else {
			base[key] = value
		}
	}
}
