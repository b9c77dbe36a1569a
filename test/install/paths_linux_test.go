package install

import (
	"testing"

	"github.com/lite/lite/pkg/shell"
)

func TestPathsOutsideTheSandbox(t *testing.T) {
	m := boot(t)
	data, backups := shell.Quote(`/mnt/late disk/100%h "lite's" \n $HOME`), shell.Quote("/mnt/usb-1/back ups%i")
	m.Must(t, `mkdir -p /home/alice/app/manifests /srv/disk /srv/usb '/mnt/late disk' /mnt/usb-1; cd /home/alice/app
		cp `+example+` manifests
		printf '%s\n' 'apiVersion: audit.k8s.io/v1' 'kind: Policy' 'rules: [{level: Metadata}]' >audit.yaml
		echo 'kube-apiserver-arg: [audit-policy-file=audit.yaml, audit-log-path=/var/log/lite/audit.log]' >lite.yaml
		printf '%s\n' '/srv/disk /mnt/late\040disk none bind,noauto' '/srv/usb /mnt/usb-1 none bind,noauto' >/etc/fstab
		systemctl daemon-reload; mount '/mnt/late disk'; mount /mnt/usb-1
		`+download+` install --config=lite.yaml --manifests-dir=manifests --write-kubeconfig=/tmp/kube/config --https-listen-port=443 \
			--data-dir=`+data+` --backup-dir=`+backups)
	m.Prints(t, "systemd-analyze verify /etc/systemd/system/lite.service 2>&1", "")
	m.Must(t, "lite kubectl --kubeconfig=/tmp/kube/config -n demo get greeting hello; lite status", "127.0.0.1:443,")
	m.Must(t, "lite backup create; ls "+backups+"/lite-*; test -s /var/log/lite/audit.log; test ! -e /var/lib/lite")
	m.Must(t, property("After"), `mnt-usb\\x2d1.mount`)

	t.Log("as after a reboot: the data's disk is mounted first, and neither /tmp nor the backups' disk is needed")
	uid := "lite kubectl get namespace demo -o jsonpath={.metadata.uid}"
	before := m.Must(t, uid)
	m.Must(t, `systemctl stop lite 'mnt-late\x20disk.mount' 'mnt-usb\x2d1.mount'; rm -r /tmp/kube; systemctl start lite; test -s /tmp/kube/config`)
	m.Prints(t, uid, before)

	t.Log("the sandbox closes again")
	m.Must(t, "systemctl stop lite; mv "+data+" /srv/old; echo >/etc/lite/config.yaml; lite install")
	m.Prints(t, property("DropInPaths"), "")

	t.Log("a file that has lost its data-dir keeps its cluster, and a deleted directory is made again")
	m.Must(t, "systemctl stop lite; echo >/etc/lite/config.yaml; rm -r /var/lib/lite; systemctl start lite; test -d /var/lib/lite/db")
}

func TestTakeOverAndPurgeStayInside(t *testing.T) {
	m := boot(t)
	stop := byHand(t, m, "/var/lib/lite")
	m.Must(t, download+" kubectl create configmap earlier")
	m.Run(t, download+" install").Expect(t, 1, "in use by another lite")
	stop()

	// /srv is on the same device as the data.
	m.Must(t, `mkdir -p /srv/linked /srv/mounted /srv/disk; touch /srv/linked/file /srv/mounted/file /srv/hard /srv/single
		cd /var/lib/lite; mkdir -p backups/mounted; touch backups/single
		ln -s /srv/linked backups/link; ln /srv/hard backups/hard
		mount --bind /srv/mounted backups/mounted; mount --bind /srv/single backups/single`)
	outside := "find /srv -path /srv/disk -prune -o -printf '%p %u\\n'"
	before := m.Must(t, outside)
	m.Must(t, download+" install; lite kubectl get configmap earlier", "backups/mounted, a mount point", "backups/hard, a hard link")
	m.Prints(t, outside, before)

	stopped := m.Must(t, "systemctl stop lite; ls /var/lib/lite")
	stop = byHand(t, m, "/var/lib/lite")
	m.Run(t, "lite uninstall --purge").Expect(t, 1, "in use by another lite")
	m.Prints(t, "ls /var/lib/lite", stopped)
	stop()

	m.Run(t, "echo 'data-dri: /srv/x' >>/etc/lite/config.yaml; lite uninstall --purge").Expect(t, 2, "mend the settings first")
	m.Run(t, "ln -s /var/lib/lite /mnt/link; echo 'data-dir: /mnt/link' >/etc/lite/config.yaml; lite uninstall --purge").Expect(t,
		1, "follows no link")
	m.Run(t, "echo 'data-dir: /var' >/etc/lite/config.yaml; lite uninstall --purge").Expect(t, 1, "shared with other programs")
	m.Must(t, "echo 'data-dir: /var/lib/lite' >/etc/lite/config.yaml; touch /var/lib/lite/notes /etc/lite/audit.yaml; "+
		"lite uninstall --purge",
		"backups/mounted, a mount point", "backups/single, a mount point", "notes, which lite did not write")
	m.Prints(t, outside, before)
	m.Prints(t, "cd /var/lib/lite; find . /etc/lite -type f | sort",
		"./backups/mounted/file\n./backups/single\n./notes\n/etc/lite/audit.yaml")

	t.Log("a data directory that is a mount point is emptied")
	m.Must(t, "mkdir /mnt/data /srv/disk/lost+found; mount --bind /srv/disk /mnt/data; "+download+
		" install --data-dir=/mnt/data; lite uninstall --purge")
	m.Prints(t, "ls -A /mnt/data", "lost+found")
}
