//go:build !core

package install

import (
	"cmp"
	"path/filepath"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/oci/registries"
)

// pullPaths are what a server with no node reads to fetch bundles, and to ask for the tags that workloads roll on.
func pullPaths(cfg config.Config, resolve func(string) string) (paths []servicePath) {
	if cfg.Node == config.NodeLocal {
		return nil
	}
	for _, source := range cfg.Fleet.Sources {
		if filepath.IsAbs(string(source)) {
			paths = append(paths, servicePath{setting: "manifests-source", path: string(source)})
		}
	}
	file := cmp.Or(cfg.Runtime.Registries, config.DefaultRegistries)
	if cfg.Runtime.Registries == "" && !exists(resolve(file)) {
		return paths
	}
	paths = append(paths, servicePath{setting: "private-registry", path: file, secret: true})
	certificates, keys := registries.Source{File: file}.TLSFiles()
	for i, named := range append(certificates, keys...) {
		if filepath.IsAbs(named) {
			paths = append(paths, servicePath{setting: "private-registry", path: named, secret: i >= len(certificates)})
		}
	}
	return paths
}
