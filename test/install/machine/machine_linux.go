// Package machine boots a real systemd for a test, with no network, on a
// scratch root that has this host's programs and none of its data.
package machine

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	h "github.com/lite/lite/test/harness"
)

//go:embed boot.sh
var boot string

// Machine is one booted system. It is gone when its test ends.
type Machine struct{ init string }

// Boot returns once the machine is up.
func Boot(t *testing.T) *Machine {
	t.Helper()
	h.RequireRoot(t, "systemd-nspawn", "dbus-daemon", "nsenter", "unshare")
	scratch, cgroup := t.TempDir(), h.NewCgroup(t, h.UnifiedCgroups())
	var console h.Buffer
	cmd := exec.Command("sh", "-c",
		`echo 0 >"$1/cgroup.procs" && exec unshare --mount --cgroup --pid --mount-proc --kill-child sh -c "$2" boot "$3"`,
		"sh", cgroup, boot, scratch)
	cmd.Stdout, cmd.Stderr = &console, &console
	// The whole PID namespace ends with unshare.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // the console has the cause
	}()
	m := &Machine{}
	t.Cleanup(func() {
		if t.Failed() && m.init != "" {
			t.Logf("journal:\n%s", m.Run(t, "journalctl --no-pager --lines=40 | cut -c-300").Stdout)
		}
		_ = cmd.Process.Kill()
		<-exited
	})
	h.Eventually(t, "systemd to boot", func() error {
		select {
		case <-exited:
			t.Fatalf("systemd-nspawn ended: %s", console.String())
		default:
		}
		pid := child(child(cmd.Process.Pid, "systemd-nspawn"), "systemd")
		if pid == 0 {
			return errors.New(console.String())
		}
		m.init = fmt.Sprint(pid)
		if r := m.Run(t, "systemctl is-active multi-user.target"); r.Code != 0 {
			return errors.New(r.String())
		}
		return nil
	})
	return m
}

// child returns the child of a process that runs the named program, or 0.
func child(of int, program string) int {
	processes, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range processes {
		var pid, parent int
		var state string
		stat, _ := os.ReadFile(path) // it may have ended
		if _, err := fmt.Sscanf(string(stat), "%d ("+program+") %s %d", &pid, &state, &parent); err == nil && parent == of && of != 0 {
			return pid
		}
	}
	return 0
}

func (m *Machine) command(script string) *exec.Cmd {
	return exec.Command("nsenter", "--target", m.init, "--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup", "--root", "--wd",
		"/usr/bin/env", "-i", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root", "/bin/sh", "-ec", script)
}

// Run runs a shell script as root, up to its first failure.
func (m *Machine) Run(t *testing.T, script string) h.Result {
	t.Helper()
	return h.Run(t, m.command(script))
}

// Must runs a script that has to succeed and print each phrase, and returns its output.
func (m *Machine) Must(t *testing.T, script string, phrases ...string) string {
	t.Helper()
	return strings.TrimSpace(m.Run(t, script).Expect(t, 0, phrases...).Stdout)
}

// Prints fails the test unless a script's output is exactly this.
func (m *Machine) Prints(t *testing.T, script, want string) {
	t.Helper()
	if got := m.Must(t, script); got != want {
		t.Fatalf("%s\nprints:\n%s\nwant:\n%s", script, got, want)
	}
}

// Await waits until a script succeeds.
func (m *Machine) Await(t *testing.T, script string) {
	t.Helper()
	h.Eventually(t, script, func() error {
		if r := m.Run(t, script); r.Code != 0 {
			return errors.New(r.String())
		}
		return nil
	})
}

// Copy puts one of the host's files into the machine, as an executable.
func (m *Machine) Copy(t *testing.T, from, to string) {
	t.Helper()
	file := h.Must(os.Open(from))
	defer func() { _ = file.Close() }()
	cmd := m.command(fmt.Sprintf("mkdir -p %s; cat >%s; chmod 755 %[2]s", filepath.Dir(to), to))
	cmd.Stdin = file
	h.Run(t, cmd).Expect(t, 0)
}

// QuickStart follows the README against the system's service, with the example at this path in the machine.
func (m *Machine) QuickStart(t *testing.T, example string) {
	t.Helper()
	m.Must(t, "lite status --wait; cp "+example+" /var/lib/lite/manifests/", "ready")
	m.Await(t, `lite kubectl -n demo get greetings,pods,endpointslices -o name | tr '\n' ' ' |
		grep 'greeting.*/hello.*pod/web-.*endpointslice'`)
	m.Must(t, "lite manifests list", "quickstart.yaml")
}
