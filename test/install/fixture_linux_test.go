// Package install tests `lite install`, the units and the package under a real systemd.
package install

import (
	"path/filepath"
	"testing"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/install/machine"
)

const (
	// download is the binary as a user has fetched it, outside PATH.
	download = "/opt/download/lite"
	example  = "/opt/download/quickstart.yaml"

	// snapshot prints everything that an installation could change.
	snapshot = `grep ^lite: /etc/passwd /etc/group || true
		find /etc/lite /etc/systemd/system /usr/local/bin /var/lib/lite /srv /home /mnt -printf '%p %u %m %i %s\n' 2>&1 | sort`
)

func boot(t *testing.T) *machine.Machine {
	t.Helper()
	t.Parallel()
	m := machine.Boot(t)
	m.Copy(t, h.Binary(t), download)
	m.Copy(t, filepath.Join(h.Root(), "manifests/examples/quickstart.yaml"), example)
	return m
}

func property(name string) string { return "systemctl show --value lite --property=" + name }

// byHand starts a server as root outside the service, and returns a function that stops it.
func byHand(t *testing.T, m *machine.Machine, dir string) (stop func()) {
	t.Helper()
	m.Must(t, "systemd-run --quiet --collect --unit=by-hand --service-type=notify "+download+
		" server --https-listen-port=0 --data-dir="+dir)
	return func() { m.Must(t, "systemctl stop by-hand") }
}
