package device

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	h "github.com/lite/lite/test/harness"
)

func TestSystemdHearsReadyOnlyWhenReady(t *testing.T) {
	t.Parallel()
	dir := h.NewDir(t)
	h.WriteFile(t, filepath.Join(dir.Manifests(), "bad\nMAINPID=1.yaml"), "kind: [")
	cmd := h.ServerCommand(t, dir)
	cmd.Env = append(cmd.Env, "WATCHDOG_USEC=5000000")
	systemd := listenAsSystemd(t, cmd)
	s := h.Launch(t, dir, cmd)
	systemd.await(t, "READY=1", 1)
	if report := s.Status(t); !report.Up() {
		t.Errorf("READY=1 came while %v", report)
	}
	systemd.await(t, "STATUS=starting: datastore", 1)
	systemd.await(t, "STATUS=degraded: "+dir.Manifests(), 1)
	systemd.await(t, "WATCHDOG=1", 3)
	s.Stop(t)
	systemd.await(t, "STOPPING=1", 1)
	if systemd.count("READY=1") != 1 || systemd.count("MAINPID") != 0 {
		t.Errorf("systemd heard:\n%s", systemd.heard.String())
	}
}

func TestSystemdAndStatusHearWhyAStartFailed(t *testing.T) {
	t.Parallel()
	taken := h.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = taken.Close() }()
	dir := h.NewDir(t)
	cmd := h.ServerCommand(t, dir, fmt.Sprint("--https-listen-port=", taken.Addr().(*net.TCPAddr).Port))
	systemd := listenAsSystemd(t, cmd)
	h.Run(t, cmd).Expect(t, 1)
	systemd.await(t, "STATUS=failed: port", 1)
	h.Lite(t, "status", "--data-dir", string(dir)).Expect(t, 1, "down", "the last server ended with: port", "--https-listen-port")

	s := h.StartIn(t, dir)
	s.Stop(t)
	if r := s.Lite(t, "status"); strings.Contains(r.Stdout, "ended with") {
		t.Errorf("the old failure outlives a good run: %v", r)
	}
}

func TestStartWithATenthOfACore(t *testing.T) {
	t.Parallel()
	dir := h.NewDir(t)
	cmd := h.ServerCommand(t, dir, "--node=simulated")
	cmd.Env = append(cmd.Env, "GOMAXPROCS=1")
	systemd := listenAsSystemd(t, cmd)
	s := h.Launch(t, dir, cmd)
	for began := time.Now(); systemd.count("READY=1") == 0; time.Sleep(10 * time.Millisecond) {
		must(t, cmd.Process.Signal(syscall.SIGSTOP))
		time.Sleep(90 * time.Millisecond)
		must(t, cmd.Process.Signal(syscall.SIGCONT))
		if time.Since(began) > 4*h.Patience {
			t.Fatal("it never got ready")
		}
	}
	systemd.await(t, "EXTEND_TIMEOUT_USEC=300000000", 2)
	s.WaitReady(t)
	expectWork(t, s, "after")
}

// A file on a dead mount is like this pipe: reading it never ends.
func TestAStuckStartGetsNoMoreTime(t *testing.T) {
	t.Parallel()
	dir, pipe := h.NewDir(t), filepath.Join(t.TempDir(), "tokens.csv")
	must(t, unix.Mkfifo(pipe, 0o600))
	cmd := h.ServerCommand(t, dir, "--kube-apiserver-arg=token-auth-file="+pipe)
	systemd := listenAsSystemd(t, cmd)
	s := h.Launch(t, dir, cmd)
	h.Eventually(t, "a warning", s.LogHas("still starting waitingFor=api"))
	h.ExpectStill(t, "the number of extensions", 3*time.Second, 10*time.Second, func() int { return systemd.count("EXTEND_TIMEOUT_USEC") })
	s.Lite(t, "status").Expect(t, 1, "starting", "the API does not answer")
	s.Stop(t)
}
