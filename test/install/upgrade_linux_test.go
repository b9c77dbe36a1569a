package install

import "testing"

func TestInstallKeepsTheCluster(t *testing.T) {
	m := boot(t)
	m.Must(t, download+" install; lite kubectl create configmap earlier")
	running := property("MainPID") + "; stat -c %i /usr/local/bin/lite"
	before := m.Must(t, running)

	t.Log("another data directory is refused, as a flag or in the file, and so is another range")
	m.Run(t, "lite install --data-dir=/srv/lite").Expect(t, 2, "the cluster is in /var/lib/lite", "cp -aT /var/lib/lite /srv/lite")
	m.Run(t, "sed -i s,/var/lib/lite,/srv/lite, /etc/lite/config.yaml; lite install").Expect(t, 2, "the cluster is in /var/lib/lite")
	m.Run(t, "sed -i s,/srv/lite,/var/lib/lite, /etc/lite/config.yaml; lite install --service-cidr=10.50.0.0/16").Expect(t,
		2, "service-cidr")

	t.Log("an upgrade whose backup fails leaves the old version running")
	m.Must(t, `cd /var/lib/lite; echo '{"version": "v0.0.1"}' >last-run.json; touch backups; echo newer >>`+download)
	m.Run(t, download+" install").Expect(t, 1, "lite v0.0.1 stays as it is", "backup directory")
	m.Prints(t, running, before)
	m.Must(t, "rm /var/lib/lite/backups; "+download+" install", "backed up the data of lite v0.0.1")

	t.Log("a cluster that has been copied moves")
	m.Must(t, "systemctl stop lite; cp -aT /var/lib/lite /srv/lite; lite install --data-dir=/srv/lite; lite kubectl get configmap earlier")
	m.Run(t, "lite install --data-dir=/srv/other").Expect(t, 2, "the cluster is in /srv/lite")

	t.Log("root does not take the service's link for a directory of its own")
	m.Must(t, `systemctl stop lite; cp -a /srv/lite /srv/copy; mv /srv/copy/pki /srv/keys; chown root: /srv/keys
		runuser -u lite -- ln -s /srv/keys /srv/copy/pki; systemctl start lite`)
	m.Run(t, "lite backup create --data-dir=/srv/copy").Expect(t, 1, "permission denied")

	t.Log("the unit records how a server ended, before it starts the next")
	m.Must(t, "kill -9 $("+property("MainPID")+")")
	m.Await(t, property("ExecStopPost")+" | grep 'post-stop.*code=exited ; status=0'; grep verdict /srv/lite/running.json")
	// This machine has no memory controller, so the test gives systemd's verdict.
	m.Must(t, `systemctl stop lite; echo '{}' >/srv/lite/running.json; SERVICE_RESULT=oom-kill lite post-stop
		systemctl start lite; lite status`, "killed for lack of memory")
}
