package server

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
)

func TestNoFlagsNoRootNoNetwork(t *testing.T) {
	if !h.InNetworkNamespace(t) {
		return
	}
	home := t.TempDir()
	t.Setenv("XDG_DATA_HOME", home)

	locked := t.TempDir()
	if err := os.Chmod(locked, 0o500); err != nil {
		t.Fatal(err)
	}
	h.Lite(t, "server", "--data-dir", filepath.Join(locked, "data")).Expect(t, 1, "cannot use data directory", "permission denied")
	h.Lite(t, "server", "--data-dir", locked).Expect(t, 1, "cannot use data directory", "permission denied")

	if err := os.Chmod(locked, 0); err != nil {
		t.Fatal(err)
	}
	for _, command := range []string{"status", "backup list", "manifests list", "kubectl get pods"} {
		h.Lite(t, append(strings.Fields(command), "--data-dir", locked)...).Expect(t, 1, "permission denied", "use sudo")
	}
	h.Lite(t, "kubectl", "--data-dir", locked, "version", "--client").Expect(t, 0, "Client Version")

	for _, args := range [][]string{{"server"}, {"server", "--bind-address=0.0.0.0"}} {
		s := h.Launch(t, "", h.Command(t, args...))
		h.Lite(t, "status", "--wait").Expect(t, 0, "https://127.0.0.1:6443", filepath.Join(home, "lite", "kubeconfig"))
		h.Lite(t, "kubectl", "get", "endpointslices").Expect(t, 0, "192.0.2.1")
		s.Stop(t)
	}
}
