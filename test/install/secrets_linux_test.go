package install

import (
	"testing"

	"github.com/lite/lite/test/install/machine"
)

// bootWithPostgres has the settings of docs/cluster.md, in files that only root may read.
func bootWithPostgres(t *testing.T) *machine.Machine {
	m := boot(t)
	m.Must(t, `bin=$(ls -d /usr/lib/postgresql/*/bin | tail -1); install -d -o nobody /srv/db; cd /srv/db
		runuser -u nobody -- $bin/initdb --no-sync --locale=C --encoding=UTF8 --auth=trust --username=lite data
		systemd-run --quiet --uid=nobody --service-type=forking $bin/pg_ctl start -D /srv/db/data -o '-k "" -h 127.0.0.1'
		umask 077; mkdir /etc/lite; cd /etc/lite
		openssl rand -hex 16 >cluster-secret
		openssl req -x509 -newkey ed25519 -nodes -subj /CN=lite -keyout /srv/client.key -out client.crt 2>&1
		printf '%s\n' 'datastore-endpoint: postgres://lite@127.0.0.1/lite?sslmode=disable' 'cluster-secret-file: /etc/lite/cluster-secret' \
			'datastore-certfile: /etc/lite/client.crt' 'datastore-keyfile: /srv/client.key' >config.yaml`)
	return m
}

func TestPrivateFilesStayPrivate(t *testing.T) {
	m := bootWithPostgres(t)
	const modes = "stat -c '%U:%G %a' /etc/lite/cluster-secret /srv/client.key"
	m.Must(t, "cd /srv; ln -s client.key link.key; cp -p client.key hard.key; ln hard.key twin.key; "+
		"install -m 640 -g daemon client.key group.key")
	for file, why := range map[string]string{"link.key": "is a link", "hard.key": "hard links", "group.key": "shared with group"} {
		m.Run(t, download+" install --datastore-keyfile=/srv/"+file).Expect(t, 2, why, "install -D -m 600")
	}
	m.Prints(t, modes, "root:root 600\nroot:root 600")

	m.Must(t, download+" install; lite status", "let the group lite read /etc/lite/cluster-secret")
	m.Prints(t, modes, "root:lite 640\nroot:lite 640")
	m.Must(t, "chmod o+r /srv/client.key; lite install 2>&1", "every user may read /srv/client.key")
}
