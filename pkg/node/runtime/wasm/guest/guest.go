//go:build linux

package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"strings"

	"github.com/tetratelabs/wazero/sys"
	"golang.org/x/sys/unix"
)

// The guest's files after the three standard ones.
const (
	notesFD = 3 + iota
	firstListenerFD
)

// The guest's notes to its monitor are single bytes. Those of a request have its slot added.
const (
	noteBegan = 0
	noteEnded = MaxConcurrency
	noteReady = 0xfe
	// noteFailed is followed by the reason.
	noteFailed = 0xff
)

const (
	// ExitNotStarted is also containerd's code for it.
	ExitNotStarted = 128
	// exitTrapped is what a shell shows after SIGABRT.
	exitTrapped = 134
)

// errCompiled marks a failure that compiling again may mend.
var errCompiled = errors.New("loading the module's machine code")

func runGuest(s Spec) int {
	rename(guestName)
	notes := os.NewFile(notesFD, "notes")
	p, err := prepare(s)
	if err != nil {
		_, _ = notes.Write(append([]byte{noteFailed}, err.Error()...))
		return ExitNotStarted
	}
	logger := log.New(os.Stderr, "lite: ", 0)
	if len(s.Ports) > 0 {
		return serve(s, p, notes, logger)
	}
	_, _ = notes.Write([]byte{noteReady})
	debug.FreeOSMemory()
	err = p.run(context.Background(), s.Args, s.Env, strings.NewReader(""), os.Stdout, os.Stderr)
	if exit, ok := errors.AsType[*sys.ExitError](err); ok {
		if code := int(exit.ExitCode() & 0xff); code != 0 {
			return code
		}
		return 1 // a multiple of 256 is no success
	} else if err != nil {
		logger.Print(err)
		return exitTrapped
	}
	return 0
}

// prepare runs as root in new namespaces, and leaves the process confined. None of the module's code runs before that.
func prepare(s Spec) (p program, err error) {
	// Without CAP_SYS_RESOURCE the score cannot be lowered, and stays the monitor's.
	if err := setOOMScore(s.OOMScore); err != nil && !errors.Is(err, os.ErrPermission) {
		return p, err
	}
	unix.Umask(0o022)
	if err := errors.Join(unix.Sethostname([]byte(s.Hostname)), unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "")); err != nil {
		return p, fmt.Errorf("setting up namespaces: %w", err)
	}
	if err := cmp.Or(unix.Mount(s.Compiled, s.Compiled, "", unix.MS_BIND, ""), readOnly(s.Compiled)); err != nil {
		return p, fmt.Errorf("mounting the machine code: %w", err)
	}
	code, err := os.ReadFile(s.Module)
	if err != nil {
		return p, err
	}
	// The peak while loading is what a memory limit has to allow for.
	defer debug.SetGCPercent(debug.SetGCPercent(25))
	p, err = load(code, s.Compiled)
	if err != nil {
		return p, fmt.Errorf("%w: %w", errCompiled, err)
	}
	_ = shareCode(s.Compiled) // it only saves memory
	if err := enterRoot(s); err != nil {
		return p, err
	}
	return p, dropPrivileges(s.UID, s.GID, s.Groups)
}
