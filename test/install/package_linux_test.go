package install

import (
	"os/exec"
	"path/filepath"
	"testing"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/install/machine"
)

func TestDebianPackage(t *testing.T) {
	h.RequireRoot(t, "dpkg")
	m := boot(t)
	deb := filepath.Join(t.TempDir(), "lite.deb")
	h.Run(t, exec.Command("make", "-C", h.Root(), "test-deb", "BINARY="+h.Binary(t), "DEB="+deb)).Expect(t, 0)
	m.Copy(t, deb, "/opt/lite.deb")
	running := "readlink /proc/$(" + property("MainPID") + ")/exe; " + property("FragmentPath") +
		" | xargs realpath; systemctl is-enabled lite"
	const packaged = "/usr/bin/lite\n/usr/lib/systemd/system/lite.service\nenabled"

	m.Must(t, "dpkg -i /opt/lite.deb")
	m.Prints(t, running, packaged)
	m.QuickStart(t, "/usr/share/lite/quickstart.yaml")

	t.Log("lite install only changes settings")
	m.Must(t, download+" install --https-listen-port=443; lite status; test ! -e /usr/local/bin/lite", ":443,")
	m.Prints(t, running, packaged)

	t.Log("an upgrade restarts the service, unless it is turned off")
	m.Must(t, "dpkg -i /opt/lite.deb; lite status", ":443,")
	m.Prints(t, running, packaged)
	broken := filepath.Join(t.TempDir(), "broken.deb")
	h.Run(t, exec.Command("make", "-C", h.Root(), "test-deb", "BINARY="+machine.BuildBroken(t, filepath.Join(t.TempDir(), "lite")), "DEB="+broken)).Expect(t, 0)
	m.Copy(t, broken, "/opt/broken.deb")
	m.Must(t, "dpkg -i /opt/broken.deb; cmp /usr/bin/lite "+download+"; lite status", "the upgrade to v999.0.0 was undone")

	t.Log("a package that comes during another's trial does not take its place unguarded")
	m.Must(t, "cp /usr/bin/lite /opt/other; echo >>/opt/other; install /opt/other /usr/bin/lite; dpkg -i /opt/lite.deb", "on trial")
	m.Must(t, "dpkg -i /opt/broken.deb; cmp /usr/bin/lite "+download, "install the package again")
	m.Must(t, "kill -9 $("+property("MainPID")+")")
	m.Await(t, guardGone+" && lite status")
	m.Must(t, "lite uninstall; dpkg -i /opt/lite.deb", "kept the package's binary")
	m.Prints(t, property("ActiveState")+"; "+property("UnitFileState"), "inactive\ndisabled")

	t.Log("removing the package stops the service, and even a purge keeps the data")
	m.Must(t, "lite install; dpkg --purge lite")
	m.Prints(t, "find /etc/systemd/system -name 'lite*'; "+property("ActiveState"), "inactive")

	t.Log("the package takes over from lite install")
	m.Must(t, download+" install; dpkg -i /opt/lite.deb; test ! -e /usr/local/bin/lite; /usr/bin/lite kubectl -n demo get greeting hello")
	m.Prints(t, running, packaged)

	t.Log("in an image that is being built, it starts at the first boot")
	m.Must(t, `lite uninstall --purge; dpkg --purge lite; userdel lite
		unshare --mount sh -c 'mount -t tmpfs tmpfs /run; dpkg -i /opt/lite.deb'
		systemctl daemon-reload; systemctl start multi-user.target; lite status --wait`)
	m.Prints(t, running+"; grep ^data-dir /etc/lite/config.yaml", packaged+"\ndata-dir: /var/lib/lite")
}
