package device

import (
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/lite/lite/pkg/datadir"
	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/wallclock"
)

// startAt starts a server whose clock says this from its first instruction on.
func startAt(t *testing.T, dir datadir.Dir, now time.Time, flags ...string) (*h.Server, wallclock.Clock) {
	// A traced process answers only to the thread that started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd := h.ServerCommand(t, dir, flags...)
	cmd.SysProcAttr.Ptrace = true
	var clock wallclock.Clock
	s := h.LaunchThen(t, dir, cmd, func() {
		pid := cmd.Process.Pid
		h.Must(syscall.Wait4(pid, nil, 0, nil)) // it stops once it is loaded
		clock = wallclock.Take(t, pid)
		clock.Set(now)
		must(t, syscall.PtraceDetach(pid))
	})
	s.WaitReady(t)
	return s, clock
}
