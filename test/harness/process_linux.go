package harness

import (
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func endWithTest() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// LoopbackUp brings up lo, in a network namespace that the test made.
func LoopbackUp(t testing.TB) {
	t.Helper()
	socket := Must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0))
	defer func() { _ = unix.Close(socket) }()
	request := Must(unix.NewIfreq("lo"))
	request.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request); err != nil {
		t.Fatal(err)
	}
}
