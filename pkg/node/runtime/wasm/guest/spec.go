//go:build linux

// Package guest runs WebAssembly modules and components in processes of their own, each of
// which is lite's binary under another name:
//
//   - a compiler, without privileges, turns a module into machine code once;
//   - a monitor for each container keeps its ports, log and exit status, as root;
//   - the monitor's child, the guest, confines itself and then runs the module.
//
// They start before most of the binary is initialized, so this package must not import Kubernetes.
package guest

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"

	"github.com/lite/lite/pkg/node/runtime/wasm/component"
	"github.com/lite/lite/pkg/node/runtime/wasm/requests"
)

// The names that the processes are started by.
const (
	compilerName = "lite-wasm-compiler"
	monitorName  = "lite-wasm-monitor"
	guestName    = "lite-wasm"
)

// Nobody is the user and group of a module that names none.
const Nobody = 65534

// MaxConcurrency is what a note has room for.
const MaxConcurrency = 64

// Spec describes a container.
type Spec struct {
	// Dir is the container's own, on a tmpfs.
	Dir string
	// Root, Module and Compiled are the host's paths of the image's files, of the module among them, and of its machine code.
	Root, Module, Compiled string
	Args, Env              []string
	Mounts                 []Mount
	ReadOnlyRoot           bool
	UID, GID               int
	Groups                 []int
	OOMScore               int64
	// OOMCounter is the file in which the container's cgroup counts its kills.
	OOMCounter string
	Hostname   string
	// Network is the path of a namespace, or empty for the host's.
	Network string
	Log     string
	// Component is nil for a module. ResolvConf is the content of a component's /etc/resolv.conf.
	Component  *component.Abilities
	ResolvConf string
	// With Ports, the module runs once for each request to any of them.
	Ports  []int32
	Limits requests.Limits
}

// Mount is a volume.
type Mount struct {
	From, To string
	ReadOnly bool
	// Follow makes the host's later mounts below From appear.
	Follow     bool
	executable bool
}

// Exit says how a container ended. A monitor may be of an earlier release, so fields are only ever added.
type Exit struct {
	Code      int32 `json:"code"`
	OOMKilled bool  `json:"oomKilled,omitempty"`
	// At is in nanoseconds since 1970.
	At int64 `json:"at"`
}

// Role returns what a program of this name does, or nil. The function returns
// an exit code, and must run on the main thread.
func Role(name string) func() int {
	switch name {
	case compilerName:
		return runCompiler
	case monitorName:
		return withSpec(runMonitor)
	case guestName:
		return withSpec(runGuest)
	}
	return nil
}

// withSpec reads the spec from standard input, as its variables may be secrets.
func withSpec(role func(Spec) int) func() int {
	return func() int {
		var spec Spec
		if err := json.NewDecoder(os.Stdin).Decode(&spec); err != nil {
			fmt.Fprintln(os.Stderr, "lite: this name is for lite's own use:", err)
			return 2
		}
		return role(spec)
	}
}

// self is this very program, even after an upgrade has replaced its file.
func self(name string) *exec.Cmd {
	return &exec.Cmd{Path: "/proc/self/exe", Args: []string{name}, Env: []string{}, Dir: "/"}
}

// rename sets the name that top shows, which would be "exe".
func rename(name string) { _ = os.WriteFile("/proc/self/comm", []byte(name), 0) }
