package install

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lite/lite/test/install/machine"
)

const (
	installed = "stat -c %s /usr/local/bin/lite"
	stage     = "grep -q '\"stage\":\"%s\"' /usr/local/lib/lite/plan.json"
	guardGone = "! systemctl is-active lite-upgrade && test -z \"$(find /etc/systemd/system -name 'lite-upgrade*')\""
)

func TestUpgradesCheckFirstAndUndoThemselves(t *testing.T) {
	m := boot(t)
	m.Copy(t, machine.BuildBroken(t, filepath.Join(t.TempDir(), "broken")), "/opt/broken/lite")
	m.Must(t, download+" install; lite kubectl create configmap earlier; cd /opt/broken; echo text >notes; cp lite arm")
	old, running := m.Must(t, installed), m.Must(t, property("MainPID"))

	t.Log("a file that is not the release changes nothing")
	upgrade := func(args string) string { return "cd /opt/broken; lite upgrade " + args }
	m.Run(t, upgrade("lite")).Expect(t, 1, "no checksum")
	m.Run(t, upgrade("--sha256=00 lite")).Expect(t, 1, "has the checksum")
	m.Run(t, upgrade("http://127.0.0.1/lite")).Expect(t, 1, "plain HTTP")
	m.Must(t, `cd /opt/broken; printf '\050' | dd of=arm bs=1 seek=18 conv=notrunc
		mkdir lite-v999; cp lite lite-v999; tar -cJf lite.tar.xz lite-v999; sha256sum lite.tar.xz notes arm >SHA256SUMS`)
	m.Run(t, upgrade("notes")).Expect(t, 1, "not a Linux program")
	m.Run(t, upgrade("arm")).Expect(t, 1, "it is for")
	m.Must(t, `cd /etc/lite; openssl ecparam -genkey -name prime256v1 -out /root/key; openssl ec -in /root/key -pubout -out release.pub
		echo upgrade-key: /etc/lite/release.pub >>config.yaml`)
	m.Run(t, upgrade("lite.tar.xz")).Expect(t, 1, "no signature")
	const sign = "cd /opt/broken; openssl dgst -sha256 -sign /root/key SHA256SUMS | base64 -w0 >SHA256SUMS.sig"
	m.Run(t, sign+"; echo >>SHA256SUMS; "+upgrade("lite.tar.xz")).Expect(t, 1, "not a signature")
	m.Prints(t, installed+"; "+property("MainPID"), old+"\n"+running)

	t.Log("one that cannot start, or is not ready in time, is undone")
	m.Run(t, sign+"; "+upgrade("lite.tar.xz")).Expect(t, 1, "was undone", "did not start")
	m.Must(t, "lite status; lite kubectl get configmap earlier", "the upgrade to v999.0.0 was undone")
	m.Run(t, "touch /run/hang; "+upgrade("--timeout=2s lite.tar.xz")).Expect(t, 1, "not ready within 2s")
	m.Prints(t, installed, old)

	t.Log("one that crashes later is undone with its writes, though the command and then the guard were killed")
	m.Must(t, "echo newer >>"+download+"; systemd-run --unit=session "+download+" upgrade --trial=1h")
	m.Await(t, fmt.Sprintf(stage, "watching"))
	m.Must(t, "systemctl kill -s KILL session; systemctl kill -s KILL lite-upgrade")
	m.Await(t, "grep '\"stage\":\"watching\".*\"starts\":2' /usr/local/lib/lite/plan.json")
	m.Must(t, "lite kubectl create configmap during; lite status", "on trial")
	m.Run(t, "lite upgrade").Expect(t, 1, "under way")
	m.Must(t, "kill -9 $("+property("MainPID")+")")
	m.Await(t, guardGone)
	m.Must(t, "lite status; lite kubectl get configmap earlier; ! lite kubectl get configmap during", "was undone", "dropped changes")
	m.Must(t, "journalctl -u lite-upgrade", "created configmaps/default/during")
	m.Prints(t, installed, old)

	t.Log("a good one stays, and a rollback says first what it loses")
	m.Must(t, download+" upgrade --trial=1s; cmp "+download+" /usr/local/bin/lite; lite kubectl create configmap later", "upgraded to")
	m.Run(t, "lite upgrade --rollback").Expect(t, 1, "created configmaps/default/later", "--yes")
	m.Run(t, "mv /usr/local/lib/lite/previous /root; lite upgrade --rollback --yes").Expect(t, 1, "the previous binary does not run")
	m.Run(t, `cd /usr/local/lib/lite; printf '#!/bin/sh\ntest $1 = version && exec /root/previous "$@"; echo unknown key; exit 2' >previous
		chmod +x previous; lite upgrade --rollback --yes`).Expect(t, 1, "refuses the configuration: unknown key")
	m.Must(t, "mv /root/previous /usr/local/lib/lite; lite kubectl get configmap later")
	m.Must(t, "lite upgrade --rollback --yes; lite kubectl get configmap earlier; ! lite kubectl get configmap later && "+guardGone, "went back")
	m.Prints(t, installed, old)
	m.Run(t, "lite upgrade --rollback").Expect(t, 1, "nothing to go back to")
}

func TestCopiesOfACardAreEachTheirOwn(t *testing.T) {
	m := boot(t)
	const identity = "lite status --wait >/dev/null; sha256sum /var/lib/lite/pki/*-ca.key /var/lib/lite/pki/service*.key; cat /var/lib/lite/pki/node || true"
	m.Must(t, download+" install")
	m.QuickStart(t, example)
	m.Must(t, "lite kubectl create configmap original; lite backup create; mkdir /var/lib/lite/images; touch /var/lib/lite/images/app.tar")
	seen := m.Must(t, identity)
	m.Run(t, "lite prepare-image").Expect(t, 1, "erases the keys", "--yes")
	m.Must(t, "lite prepare-image --yes; cp -a /var/lib/lite /srv/image; test -z \"$(grep -rl 'PRIVATE KEY' /srv/image)\"; test ! -e /srv/image/backups")
	for range 2 {
		own := m.Must(t, "systemctl stop lite; rm -r /var/lib/lite; cp -a /srv/image /var/lib/lite; systemctl start lite; "+identity)
		for line := range strings.Lines(own) {
			if strings.Contains(seen, strings.TrimSpace(line)) {
				t.Errorf("two machines have %s", line)
			}
		}
		seen += own
		m.Must(t, "lite kubectl -n demo get greeting hello; ! lite kubectl get configmap original && test -e /var/lib/lite/images/app.tar -a -e /var/lib/lite/pki/node")
	}
}
