//go:build linux

package guest

import (
	"crypto/sha256"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"golang.org/x/sys/cpu"

	"github.com/lite/lite/pkg/node/runtime/wasm/component"
)

func versionOf(module string) string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, dependency := range build.Deps {
			if dependency.Path == module {
				return strings.TrimPrefix(dependency.Version, "v")
			}
		}
	}
	return "0.0.0"
}

// EngineVersion is that of wazero, which runs the modules.
func EngineVersion() string { return versionOf("github.com/tetratelabs/wazero") }

// EngineKey differs wherever what was compiled or refused could not be used again: after an upgrade, or with the card in another device.
func EngineKey() string {
	sum := sha256.Sum256(fmt.Append(nil, EngineVersion(), versionOf(component.Engine), component.Offer(), runtime.GOARCH, features,
		cpu.X86, cpu.ARM64))
	return fmt.Sprintf("%x", sum[:8])
}
