package harness

import (
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func endWithTest() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

const insideVar = "IN_TEST_NAMESPACE"

// InNetworkNamespace runs the calling top-level test again, as an ordinary user
// in a network namespace that has only loopback, with a host name and mounts of
// its own. It reports true in that run.
func InNetworkNamespace(t *testing.T) bool {
	t.Helper()
	if os.Getenv(insideVar) != "" {
		configureLoopback(t, "lo", unix.SIOCSIFFLAGS, func(r *unix.Ifreq) { r.SetUint16(unix.IFF_UP) })
		ReportOutcome(t)
		return true
	}
	RequireUserNamespaces(t)
	args := slices.DeleteFunc(slices.Clone(os.Args[1:]), func(arg string) bool { return strings.HasPrefix(arg, "-test.testlogfile") })
	self := exec.Command(Must(os.Executable()), append(args, "-test.run=^"+t.Name()+"$")...)
	self.Env = append(os.Environ(), insideVar+"=1", "LITE_BINARY="+Binary(t))
	self.Stdout, self.Stderr = os.Stdout, os.Stderr
	self.SysProcAttr = &syscall.SysProcAttr{
		Pdeathsig:   syscall.SIGKILL,
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: 1000, HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: 1000, HostID: os.Getegid(), Size: 1}},
		AmbientCaps: []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT},
	}
	RunAgain(t, self, "in its namespace")
	return false
}

// AddAddress gives the test's own network namespace an IPv4 address.
func AddAddress(t *testing.T, address string) {
	t.Helper()
	if os.Getenv(insideVar) == "" {
		t.Fatal("call InNetworkNamespace first")
	}
	configureLoopback(t, "lo:1", unix.SIOCSIFADDR, func(r *unix.Ifreq) {
		_ = r.SetInet4Addr(netip.MustParseAddr(address).AsSlice()) // the ioctl refuses any other
	})
}

func configureLoopback(t *testing.T, name string, operation uint, fill func(*unix.Ifreq)) {
	t.Helper()
	socket := Must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0))
	defer func() { _ = unix.Close(socket) }()
	request := Must(unix.NewIfreq(name))
	fill(request)
	if err := unix.IoctlIfreq(socket, operation, request); err != nil {
		t.Fatal(err)
	}
}
