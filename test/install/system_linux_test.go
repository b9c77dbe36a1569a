package install

import (
	"strings"
	"testing"
)

func TestInstallUpgradeUninstall(t *testing.T) {
	m := boot(t)
	m.Must(t, "umask 077; LITE_NODE=simulated "+download+" install --tls-san=edge.example", "enabled and running", "does not see LITE_NODE")
	m.Prints(t, "lite status >&2; systemctl is-enabled lite; ps -o user= -p $("+property("MainPID")+")", "enabled\nlite")
	m.Prints(t, "grep -v '^#' /etc/lite/config.yaml", "data-dir: /var/lib/lite\ntls-san:\n  - edge.example")
	m.QuickStart(t, example)

	t.Log("the unit is sound and hardened, and lite works in it without complaint")
	m.Prints(t, "systemd-analyze verify /etc/systemd/system/lite.service 2>&1", "")
	t.Log(m.Must(t, "systemd-analyze security --threshold=20 lite >/tmp/score; tail -1 /tmp/score"))
	m.Must(t, "lite backup create")
	m.Prints(t, "journalctl --quiet --unit=lite --priority=warning", "")
	inside := "nsenter --all --target $(" + property("MainPID") + ") "
	m.Run(t, inside+"touch /etc/lite/x").Expect(t, 1, "Read-only file system")
	m.Prints(t, "hostname renamed; "+inside+"sh -c 'hostname; ls /proc/meminfo /proc/net/route'", "renamed\n/proc/meminfo\n/proc/net/route")

	t.Log("an upgrade replaces the running binary, and keeps data, settings and hand edits")
	m.Must(t, `umask 077; printf '\n# by hand\nlog-level:   warn # quiet\n' >>/etc/lite/config.yaml
		mkdir /etc/lite/config.yaml.d; echo 'https-listen-port: 7000 # for the firewall' >/etc/lite/config.yaml.d/port.yaml
		echo newer >>`+download)
	edited := m.Must(t, "cat /etc/lite/config.yaml")
	m.Must(t, download+" install; cmp "+download+" /proc/$("+property("MainPID")+")/exe; lite kubectl -n demo get greeting hello; "+
		"lite status", ":7000")

	t.Log("a flag beats a drop-in")
	m.Must(t, "lite install --https-listen-port=7001; lite status", ":7001")
	m.Prints(t, "cat /etc/lite/config.yaml", edited)
	m.Prints(t, "cd /etc/lite/config.yaml.d; cat port.yaml; stat -c '%U:%G %a' port.yaml",
		"https-listen-port: 7001 # for the firewall\nroot:lite 640")

	t.Log("a binary that cannot read the data is not installed")
	before := m.Must(t, "echo 99 >/var/lib/lite/format; "+snapshot+" | grep -v /db/")
	m.Run(t, download+" install").Expect(t, 1, "has format 99")
	m.Prints(t, snapshot+" | grep -v /db/", before)
	m.Must(t, "echo 1 >/var/lib/lite/format")

	t.Log("uninstalling keeps the cluster")
	m.Must(t, "lite uninstall", "kept the settings")
	m.Prints(t, "find /etc/systemd/system /usr/local/bin -name 'lite*'; "+property("LoadState,ActiveState"), "not-found\ninactive")
	m.Must(t, download+" install; lite kubectl -n demo get greeting hello; lite status", ":7001")

	t.Log("a purge knows every file that lite writes")
	m.Must(t, "systemctl stop lite; lite restore /var/lib/lite/backups/*manual*; lite install; lite uninstall --purge")
	m.Prints(t, "find /etc/lite /var/lib/lite /usr/local/bin/lite 2>/dev/null || true", "")
	m.Must(t, download+" uninstall --purge", "not installed")
}

func TestRefusalsChangeNothing(t *testing.T) {
	m := boot(t)
	m.Must(t, `useradd --create-home alice; chmod 700 /home/alice
		mkdir -p /srv/app/db /srv/alices /srv/full /srv/empty; chown alice /srv/alices; touch /srv/full/notes; ln -s empty /srv/link
		install -m 640 -g daemon /dev/null /srv/secret.csv`)
	before := m.Must(t, snapshot)
	for flags, want := range map[string]string{
		"--log-level=loud":                                     "is not one of",
		"--kube-apiserver-arg=no-such-flag=1":                  "no-such-flag",
		"--config=/srv/missing.yaml":                           "cannot read the configuration",
		"--data-dir=/var/lib":                                  "such as /var/lib/lite",
		"--data-dir=/tmp":                                      "shared with other programs",
		"--data-dir=/srv/app":                                  `also holds "db"`,
		"--data-dir=/srv/alices":                               "belongs to user",
		"--data-dir=/srv/link":                                 "is a link to /srv/empty",
		"--data-dir=/srv/secret.csv":                           "is not a directory",
		"--data-dir='/srv/a\nb'":                               "printable characters",
		"--backup-dir=/srv/full":                               `also holds "notes"`,
		"--manifests-dir=/home/alice/app/manifests":            "chmod o+x /home/alice",
		"--write-kubeconfig=/etc/lite/admin.yaml":              "holds its settings",
		"--write-kubeconfig=/run/lite/admin.yaml":              "gone after a reboot",
		"--kube-apiserver-arg=audit-log-path=/var/log/a.log":   "such as /var/log/lite",
		"--kube-apiserver-arg=token-auth-file=/srv/secret.csv": "may not read /srv/secret.csv",
	} {
		m.Run(t, download+" install "+flags).Expect(t, 2, want)
	}
	m.Run(t, download+" install --user").Expect(t, 1, "not for root")
	m.Run(t, "runuser -u alice "+download+" install").Expect(t, 1, "use sudo, or pass --user")
	m.Run(t, "runuser -u alice -- "+download+" install --user").Expect(t, 1, "log in directly")
	m.Run(t, "unshare --mount sh -c 'mount -t tmpfs tmpfs /run; "+download+" install'").Expect(t, 1, "systemd does not run")
	m.Prints(t, snapshot, before)

	m.Must(t, "echo '[Service]' >/etc/systemd/system/lite.service")
	m.Run(t, download+" install").Expect(t, 1, "was not written by lite")
	m.Run(t, download+" uninstall").Expect(t, 1, "was not written by lite")
	m.Run(t, "ln -sf /dev/null /etc/systemd/system/lite.service; "+download+" install").Expect(t, 1, "systemctl unmask lite")
}

func TestFailedStartSaysWhy(t *testing.T) {
	m := boot(t)
	m.Must(t, "rm -f /usr/bin/systemd-sysusers") // so that useradd gets a turn
	m.Run(t, download+" install --bind-address=192.0.2.7").Expect(t, 1, "did not start", "192.0.2.7 is not an address of this host")
	if r := m.Run(t, "lite install --bind-address=192.0.2.8").Expect(t, 1, "192.0.2.8 is not"); strings.Contains(r.Stderr, "192.0.2.7") {
		t.Errorf("the log of an earlier start is shown: %v", r)
	}
	m.Must(t, "lite install --bind-address=127.0.0.1; lite status")
}
