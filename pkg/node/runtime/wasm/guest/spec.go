//go:build linux

// Package guest runs WebAssembly modules and components in processes of their own, each of
// which is lite's binary under another name:
//
//   - a compiler, without privileges, turns a module into machine code once;
//   - a monitor for each container, in the package monitor, keeps its ports, log and exit status, as root;
//   - the monitor's child, the guest, confines itself and then runs the module.
//
// They start before most of the binary is initialized, so this package must not import Kubernetes.
package guest

import (
	"github.com/lite/lite/pkg/node/runtime/wasm/component"
	"github.com/lite/lite/pkg/node/runtime/wasm/monitor"
	"github.com/lite/lite/pkg/node/runtime/wasm/requests"
)

// compilerName is what the compiler is started by.
const compilerName = "lite-wasm-compiler"

// Nobody is the user and group of a module that names none.
const Nobody = 65534

// Spec describes a container.
type Spec struct {
	monitor.Spec
	// Root, Module and Compiled are the host's paths of the image's files, of the module among them, and of its machine code.
	Root, Module, Compiled string
	Args, Env              []string
	Mounts                 []Mount
	ReadOnlyRoot           bool
	UID, GID               int
	Groups                 []int
	OOMScore               int64
	Hostname               string
	// Component is nil for a module. ResolvConf is the content of a component's /etc/resolv.conf.
	Component  *component.Abilities
	ResolvConf string
	Limits     requests.Limits
}

// Mount is a volume.
type Mount struct {
	From, To string
	ReadOnly bool
	// Follow makes the host's later mounts below From appear.
	Follow     bool
	executable bool
}

// Role returns what a program of this name does, or nil. The function returns
// an exit code, and must run on the main thread.
func Role(name string) func() int {
	switch name {
	case compilerName:
		return runCompiler
	case monitor.GuestName:
		return runGuest
	}
	return nil
}
