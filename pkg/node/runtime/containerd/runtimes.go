//go:build linux

package containerd

import (
	"fmt"
	"os/exec"
	"path/filepath"
)

// Runtime is a program that stands in for runc. A RuntimeClass picks it by its name.
type Runtime struct{ Name, Path string }

// knownRuntimes have the names that k3s gives them.
var knownRuntimes = []struct{ name, program string }{
	{"crun", "crun"},
	{"nvidia", "nvidia-container-runtime"},
	{"nvidia-cdi", "nvidia-container-runtime.cdi"},
	{"nvidia-experimental", "nvidia-container-runtime-experimental"},
}

// nvidiaToolkit is where NVIDIA's operator puts its programs.
const nvidiaToolkit = "/usr/local/nvidia/toolkit"

// FindRuntimes lists those that the host has.
func FindRuntimes() (found []Runtime) {
	for _, known := range knownRuntimes {
		for _, name := range []string{filepath.Join(nvidiaToolkit, known.program), known.program} {
			if path, err := exec.LookPath(name); err == nil {
				found = append(found, Runtime{known.name, path})
				break
			}
		}
	}
	return found
}

// RuntimeClasses returns a manifest with one for each runtime.
func RuntimeClasses(runtimes []Runtime) (manifest []byte) {
	const class = "---\napiVersion: node.k8s.io/v1\nkind: RuntimeClass\nmetadata: {name: %s}\nhandler: %[1]s\n"
	for _, r := range runtimes {
		manifest = fmt.Appendf(manifest, class, r.Name)
	}
	return manifest
}
