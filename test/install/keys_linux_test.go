package install

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
)

func TestTheManualReplacesKeys(t *testing.T) {
	m := bootWithPostgres(t)
	manual := string(h.Must(os.ReadFile(filepath.Join(h.Root(), "docs/cluster.md"))))
	steps := regexp.MustCompile("```sh\n([^`]*replace-keys[^`]*)```").FindStringSubmatch(manual)
	if steps == nil {
		t.Fatal("the manual has no steps for replace-keys")
	}
	m.Must(t, download+" install; lite kubectl create configmap kept; cp /etc/lite/cluster-secret /srv/old-secret")
	m.Must(t, "cd /srv\n"+strings.ReplaceAll(steps[1], "sudo ", ""))
	m.Must(t, "lite kubectl get configmap kept; cmp /srv/new-secret /etc/lite/cluster-secret")
	m.Prints(t, "stat -c '%U:%G %a' /etc/lite/cluster-secret", "root:lite 640")

	t.Log("status gives the cause of the latest start, also if that ends at the settings")
	const restart = "systemctl restart lite || lite status"
	m.Run(t, "cat /srv/old-secret >/etc/lite/cluster-secret; "+restart).Expect(t, 1, "is not that of the cluster")
	m.Run(t, "chmod 600 /etc/lite/cluster-secret; "+restart).Expect(t, 1, "ended with", "/etc/lite/cluster-secret: permission denied")
}
