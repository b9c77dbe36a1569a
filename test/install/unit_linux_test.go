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

func TestNodeDropIn(t *testing.T) {
	m := boot(t)
	m.Copy(t, filepath.Join(h.Root(), "packaging/systemd/node.conf"), "/opt/node.conf")
	// These flags make a drop-in too, which node.conf must undo.
	m.Must(t, download+" install --backup-dir=/home/backups --https-listen-port=443")
	const confinement = "; readlink /proc/$pid/ns/mnt /proc/$pid/ns/ipc; grep -E '^(Uid|CapEff|CapBnd|NoNewPrivs|Seccomp_filters):' /proc/$pid/status"
	free, service := m.Must(t, "pid=1"+confinement), "pid=$("+property("MainPID")+")"+confinement
	if m.Must(t, service) == free {
		t.Fatal("the service is unconfined to begin with")
	}

	// A server that starts as root goes on as the owner of its keys.
	m.Must(t, "chown root /var/lib/lite/pki; install -m 644 /opt/node.conf /etc/systemd/system/lite.service.d; systemctl daemon-reload; systemctl restart lite; lite status")
	m.Prints(t, "systemd-analyze verify /etc/systemd/system/lite.service 2>&1", "")
	m.Prints(t, service, free)
	m.Prints(t, property("Delegate")+"; stat -c %U /var/lib/lite/db", "yes\nlite")

	t.Log("a process in a cgroup below the service's outlives a stop, as a container would")
	m.Must(t, `pod=/sys/fs/cgroup$(`+property("ControlGroup")+`)/pod; mkdir $pod
		systemd-run --quiet --unit=pod sleep 600; pid=$(systemctl show --value --property=MainPID pod); echo $pid >$pod/cgroup.procs
		systemctl stop lite; grep -x $pid $pod/cgroup.procs`)
}
