//go:build core

package install

import "github.com/lite/lite/pkg/config"

// pullPaths are none, as this build pulls nothing.
func pullPaths(config.Config, func(string) string) []servicePath { return nil }
