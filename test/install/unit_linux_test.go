package install

import (
	"os/exec"
	"path/filepath"
	"testing"

	h "github.com/lite/lite/test/harness"
)

func TestRestarts(t *testing.T) {
	m := boot(t)
	bug := filepath.Join(t.TempDir(), "panic")
	h.Run(t, exec.Command("go", "build", "-o", bug, "./testdata/panic")).Expect(t, 0)
	m.Copy(t, bug, "/opt/panic")
	m.Must(t, download+" install; mkdir /etc/systemd/system/lite.service.d")
	override := func(lines string) {
		m.Must(t, `printf '[Service]\n`+lines+`\n' >/etc/systemd/system/lite.service.d/test.conf
			systemctl daemon-reload; systemctl stop lite; systemctl reset-failed lite; systemctl start --no-block lite`)
	}
	restarted := func(times string) { m.Await(t, "test $("+property("NRestarts")+") -ge "+times) }
	staysDown := func() {
		m.Await(t, "systemctl is-failed lite")
		m.Prints(t, property("NRestarts")+"; "+property("ExecMainStatus"), "0\n2")
	}

	t.Log("a server that hangs is aborted by the watchdog, and comes back")
	override("WatchdogSec=3s")
	m.Await(t, "systemctl is-active lite")
	m.Must(t, "systemctl kill --signal=STOP lite")
	restarted("1")
	m.Await(t, "journalctl --unit=lite | grep -q \"Failed with result 'watchdog'\"")
	t.Log("its stack traces do not use up the journal's patience with the next run")
	m.Await(t, "systemctl is-active lite; journalctl _PID=$("+property("MainPID")+") | grep -q 'ready took'")

	t.Log("a panic restarts, past systemd's usual limit of five")
	override(`ExecStart=\nExecStart=/opt/panic\nRestartSec=50ms`)
	restarted("7")
	t.Log("and it is GOTRACEBACK that makes it so")
	override(`ExecStart=\nExecStart=/opt/panic\nUnsetEnvironment=GOTRACEBACK`)
	staysDown()

	t.Log("a wrong configuration does not restart")
	m.Must(t, "echo 'log-level: loud' >>/etc/lite/config.yaml")
	override("")
	staysDown()
	m.Await(t, "journalctl --unit=lite | grep -q 'log-level: \"loud\" is not one of'")
}
