//go:build linux

// Package monitor is the process that keeps a WebAssembly container's ports, log and exit status, and starts its guest.
// An idle container has no other. It imports none of net, regexp and runtime/debug, so that it starts before nearly all of
// the binary is initialized, and takes that much less memory.
package monitor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// The names that the monitor and its guest are started by.
const Name, GuestName = "lite-wasm-monitor", "lite-wasm"

// Spec is the monitor's part of a container's description. The guest gets the whole.
type Spec struct {
	// Dir is the container's own, on a tmpfs.
	Dir string
	// OOMCounter is the file in which the container's cgroup counts its kills.
	OOMCounter string
	// Network is the path of a namespace, or empty for the host's.
	Network string
	Log     string
	// With Ports, the module runs once for each request to any of them, and for no longer than Timeout.
	Ports   []int32
	Timeout time.Duration
	// HasSockets is set for a guest that may listen by itself.
	HasSockets bool
}

// ReadSpec reads standard input, as the variables may be secrets.
func ReadSpec[Spec any](into *Spec) (text []byte, ok bool) {
	text, err := io.ReadAll(os.Stdin)
	if err = errors.Join(err, json.Unmarshal(text, into)); err != nil {
		fmt.Fprintln(os.Stderr, "lite: this name is for lite's own use:", err)
	}
	return text, err == nil
}

// ExitFile, in the container's directory, has its Exit.
const ExitFile = "exit"

const (
	// ExitMisused is the code of a process that was given no spec.
	ExitMisused = 2
	// ExitNotStarted is also containerd's code for it.
	ExitNotStarted = 128
)

// Exit says how a container ended. A monitor may be of an earlier release, so fields are only ever added.
type Exit struct {
	Code      int32 `json:"code"`
	OOMKilled bool  `json:"oomKilled,omitempty"`
	// At is in nanoseconds since 1970.
	At int64 `json:"at"`
}

// MaxConcurrency is what a note has room for.
const MaxConcurrency = 64

// The guest's files after the three standard ones.
const (
	NotesFD = 3 + iota
	FirstListenerFD
)

// The guest's notes to its monitor are single bytes. Those of a request have its slot added.
const (
	NoteBegan = 0
	NoteEnded = MaxConcurrency
	// NoteIdle comes before an end that is not the container's.
	NoteIdle  = 0xfd
	NoteReady = 0xfe
	// NoteFailed is followed by the reason.
	NoteFailed = 0xff
)

// Self is this very program, even after an upgrade has replaced its file.
func Self(name string) *exec.Cmd {
	return &exec.Cmd{Path: "/proc/self/exe", Args: []string{name}, Env: []string{}, Dir: "/"}
}

// Rename sets the name that top shows, which would be "exe".
func Rename(name string) { _ = os.WriteFile("/proc/self/comm", []byte(name), 0) }
