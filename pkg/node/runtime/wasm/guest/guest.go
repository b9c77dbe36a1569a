//go:build linux

package guest

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"runtime/debug"

	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/node/runtime/wasm/monitor"
	"github.com/lite/lite/pkg/node/runtime/wasm/wasi"
)

// exitTrapped is what a shell shows after SIGABRT.
const exitTrapped = 134

// errCompiled marks a failure that compiling again may mend.
var errCompiled = errors.New("loading the module's machine code")

// runnable is a module or a component that is ready to run.
type runnable interface {
	// command runs it once. The error of one that has exited is a wasi.Exit.
	command(Spec) error
	// handler calls during for as long as each instance runs.
	handler(s Spec, during func(slot int) (end func()), logger *log.Logger) http.Handler
}

func runGuest() int {
	var s Spec
	if _, ok := monitor.ReadSpec(&s); !ok {
		return monitor.ExitMisused
	}
	monitor.Rename(monitor.GuestName)
	notes := os.NewFile(monitor.NotesFD, "notes")
	p, err := prepare(s)
	if err != nil {
		_, _ = notes.Write(append([]byte{monitor.NoteFailed}, err.Error()...))
		return monitor.ExitNotStarted
	}
	logger := log.New(os.Stderr, "lite: ", 0)
	if len(s.Ports) > 0 {
		return serve(s, p, notes, logger)
	}
	_, _ = notes.Write([]byte{monitor.NoteReady})
	err = p.command(s)
	if exit, ok := errors.AsType[wasi.Exit](err); ok {
		return int(exit)
	} else if err != nil {
		logger.Print(err)
		return exitTrapped
	}
	return 0
}

// prepare runs as root in new namespaces, and leaves the process confined. None of the module's code runs before that.
func prepare(s Spec) (p runnable, err error) {
	// Without CAP_SYS_RESOURCE the score cannot be lowered, and stays the monitor's.
	if err := setOOMScore(s.OOMScore); err != nil && !errors.Is(err, os.ErrPermission) {
		return p, err
	}
	unix.Umask(0o022)
	if err := errors.Join(unix.Sethostname([]byte(s.Hostname)), unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "")); err != nil {
		return p, fmt.Errorf("setting up namespaces: %w", err)
	}
	code, err := os.ReadFile(s.Module)
	if err != nil {
		return p, err
	}
	// The peak while loading is what a memory limit has to allow for.
	defer debug.SetGCPercent(debug.SetGCPercent(25))
	if s.Component != nil {
		return prepareComponent(s, code)
	}
	if err := cmp.Or(unix.Mount(s.Compiled, s.Compiled, "", unix.MS_BIND, ""), readOnly(s.Compiled)); err != nil {
		return p, fmt.Errorf("mounting the machine code: %w", err)
	}
	p, err = load(code, s.Compiled)
	if err != nil {
		return p, fmt.Errorf("%w: %w", errCompiled, err)
	}
	_ = shareCode(s.Compiled) // it only saves memory
	return p, confine(s)
}

func confine(s Spec) error {
	if err := enterRoot(s); err != nil {
		return err
	}
	if err := dropPrivileges(s.UID, s.GID, s.Groups); err != nil {
		return err
	}
	return filterSystemCalls(s.Component != nil)
}
