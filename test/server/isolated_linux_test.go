package server

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	h "github.com/lite/lite/test/harness"
)

const insideVar = "IN_TEST_NAMESPACE"

// TestNoFlagsNoRootNoNetwork runs itself again as an ordinary user, in a
// network namespace that has only loopback.
func TestNoFlagsNoRootNoNetwork(t *testing.T) {
	if os.Getenv(insideVar) == "" {
		self := exec.Command(h.Must(os.Executable()), "-test.run=^"+t.Name()+"$", "-test.v")
		self.Env = append(os.Environ(), insideVar+"=1", "LITE_BINARY="+h.Binary(t))
		self.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: 1000, HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: 1000, HostID: os.Getegid(), Size: 1}},
			AmbientCaps: []uintptr{unix.CAP_NET_ADMIN}, // to bring loopback up
		}
		h.Run(t, self).Expect(t, 0, "--- PASS")
		return
	}
	h.LoopbackUp(t)
	home := t.TempDir()
	t.Setenv("XDG_DATA_HOME", home)

	locked := t.TempDir()
	if err := os.Chmod(locked, 0o500); err != nil {
		t.Fatal(err)
	}
	h.Lite(t, "server", "--data-dir", filepath.Join(locked, "data")).Expect(t, 1, "cannot use data directory", "permission denied")
	h.Lite(t, "server", "--data-dir", locked).Expect(t, 1, "cannot use data directory", "permission denied")

	for _, args := range [][]string{{"server"}, {"server", "--bind-address=0.0.0.0"}} {
		s := h.Launch(t, "", h.Command(t, args...))
		h.Lite(t, "status", "--wait").Expect(t, 0, "https://127.0.0.1:6443", filepath.Join(home, "lite", "kubeconfig"))
		h.Lite(t, "kubectl", "get", "endpointslices").Expect(t, 0, "192.0.2.1")
		s.Stop(t)
	}
}
