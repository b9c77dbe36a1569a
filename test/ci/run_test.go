package ci

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/lite/lite/pkg/datadir"
	h "github.com/lite/lite/test/harness"
)

// run prepares `lite run` with a TMPDIR of its own. Scripts find lite in $LITE.
func run(t *testing.T, args ...string) (cmd *exec.Cmd, tmp string) {
	cmd, tmp = h.Command(t, append([]string{"run"}, args...)...), t.TempDir()
	cmd.Env = append(cmd.Env, "TMPDIR="+tmp, "LITE="+h.Binary(t))
	return cmd, tmp
}

func empty(dir string) func() error {
	return func() error {
		if entries := h.Must(os.ReadDir(dir)); len(entries) > 0 {
			return fmt.Errorf("left behind: %v", entries)
		}
		return nil
	}
}

func expectEmpty(t *testing.T, dir string) {
	t.Helper()
	if err := empty(dir)(); err != nil {
		t.Error(err)
	}
}

func TestRunIsTransparent(t *testing.T) {
	cmd, tmp := run(t, "--manifests-dir", filepath.Join(h.Root(), "manifests/examples"), "--", "sh", "-c",
		`cat; echo "$USE_EXISTING_CLUSTER"; "$LITE" kubectl -n demo rollout status deployment/web >&2 && "$LITE" kubectl get nodes -o name; exit 7`)
	cmd.Stdin = strings.NewReader("from stdin\n")
	if got := h.Run(t, cmd).Expect(t, 7, "successfully rolled out").Stdout; got != "from stdin\ntrue\nnode/simulated\n" {
		t.Errorf("stdout is %q", got)
	}
	expectEmpty(t, tmp)
}

func TestRunIsFastNotDurable(t *testing.T) {
	cmd, _ := run(t, "--log-level=info", "--", "sh", "-c", `"$LITE" status --data-dir "$(dirname "$KUBECONFIG")"`)
	h.Run(t, cmd).Expect(t, 0, "sync off", "qpsEach=-1")
}

func TestEightAtOnce(t *testing.T) {
	var clusters []*h.Server
	for range 8 {
		// Each stays up, so the eight overlap.
		cmd, _ := run(t, "--", "sh", "-c", `"$LITE" kubectl run first --image=app && exec sleep 600`)
		clusters = append(clusters, h.Launch(t, "", cmd))
	}
	for _, cluster := range clusters {
		h.Eventually(t, "a pod in each", cluster.LogHas("pod/first created"))
	}
	for _, cluster := range clusters {
		_ = cluster.Cmd.Process.Signal(syscall.SIGTERM)
		if code := cluster.Wait(t).ExitCode(); code != 128+int(syscall.SIGTERM) {
			t.Errorf("exit code %d", code)
		}
	}
}

func TestRunPassesSignalsOn(t *testing.T) {
	// The cluster must still be there for the command's own clean-up.
	cmd, tmp := run(t, "--", "sh", "-c", `trap '"$LITE" kubectl get nodes; exit 9' TERM; echo waiting; while :; do sleep 0.1; done`)
	s := h.Launch(t, "", cmd)
	h.Eventually(t, "the command", s.LogHas("waiting"))
	_ = cmd.Process.Signal(syscall.SIGTERM)
	if code := s.Wait(t).ExitCode(); code != 9 || !strings.Contains(s.Log(), "simulated") {
		t.Errorf("exit code %d", code)
	}
	expectEmpty(t, tmp)
}

func TestKilledRunLeavesNothing(t *testing.T) {
	marker := filepath.Join(t.TempDir(), "told")
	cmd, tmp := run(t, "--", "sh", "-c", `trap 'touch "$0"; exit' TERM; echo waiting; while :; do sleep 0.1; done`, marker)
	s := h.Launch(t, "", cmd)
	h.Eventually(t, "the command", s.LogHas("waiting"))
	s.Kill()
	h.Eventually(t, "the directory to go", empty(tmp))
	h.Eventually(t, "the command to end", func() error { _, err := os.Stat(marker); return err })
}

func TestRunRefuses(t *testing.T) {
	bad := filepath.Dir(h.WriteFile(t, filepath.Join(t.TempDir(), "bad.yaml"), "apiVersion: v1\nkind: Service\nmetadata: {name: no-ports}"))
	precious := t.TempDir()
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"--manifests-dir", bad, "--", "echo", "ran"}, 1, "bad.yaml"},
		{[]string{"--manifests-dir", filepath.Join(bad, "missing"), "--", "echo", "ran"}, 1, "missing"},
		{[]string{"--data-dir", precious, "--", "echo", "ran"}, 2, "makes its own directory"},
		{[]string{"--service-cidr=x", "--", "echo", "ran"}, 2, "not a CIDR"},
		{[]string{"--", "no-such-program"}, 127, "no-such-program"},
		{nil, 2, "give either a command or --hold"},
	} {
		cmd, tmp := run(t, c.args...)
		if result := h.Run(t, cmd).Expect(t, c.code, c.want); result.Stdout != "" {
			t.Errorf("%v: %v", c.args, result)
		}
		expectEmpty(t, tmp)
	}
	expectEmpty(t, precious)
}

func TestRunCannotOpenARealCluster(t *testing.T) {
	real := t.TempDir()
	file := h.WriteFile(t, filepath.Join(t.TempDir(), "config.yaml"),
		fmt.Sprintf("data-dir: %[1]s\nwrite-kubeconfig: %[1]s/kubeconfig\nbackup-dir: %[1]s/backups\nservice-cidr: 10.77.0.0/16", real))
	for want, flags := range map[string][]string{"10.43.0.1": nil, "10.77.0.1": {"--config", file}, "10.88.0.1": {"--read-env"}} {
		cmd, _ := run(t, append(flags, "--", h.Binary(t), "kubectl", "get", "services")...)
		cmd.Env = append(cmd.Env, "LITE_CONFIG="+file, "LITE_DATA_DIR="+real, "LITE_SERVICE_CIDR=10.88.0.0/16")
		h.Run(t, cmd).Expect(t, 0, want)
		expectEmpty(t, real)
	}
}

func TestKeep(t *testing.T) {
	cmd, tmp := run(t, "--keep", "--", h.Binary(t), "kubectl", "create", "deployment", "kept", "--image=app")
	h.Run(t, cmd).Expect(t, 0, "kept the cluster", tmp)
	s := h.StartIn(t, datadir.Dir(filepath.Join(tmp, h.Must(os.ReadDir(tmp))[0].Name())), "--node=simulated")
	s.Kubectl(t, "rollout", "status", "deployment/kept")

	// A new pod does not get the address of one from before the restart.
	s.Kubectl(t, "scale", "deployment/kept", "--replicas=2")
	h.Eventually(t, "two addresses", func() error {
		if ips := strings.Fields(s.Kubectl(t, "get", "pods", "-o", "jsonpath={..podIP}")); len(ips) != 2 || ips[0] == ips[1] {
			return errors.New(strings.Join(ips, " "))
		}
		return nil
	})
}
