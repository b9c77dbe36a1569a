package device

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/lite/lite/pkg/datadir"
	h "github.com/lite/lite/test/harness"
)

func TestVerbsUnderSudoKeepTheOwner(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can act as two users")
	}
	const owner = 54321
	public := h.Must(os.MkdirTemp("", "sudo"))
	defer func() { _ = os.RemoveAll(public) }()
	dir := datadir.Dir(filepath.Join(public, "data"))
	must(t, os.Chmod(public, 0o755))
	must(t, os.Mkdir(string(dir), 0o700))
	must(t, os.Chown(string(dir), owner, owner))
	expectOwner := func(after ...string) {
		t.Helper()
		must(t, filepath.Walk(string(dir), func(path string, info fs.FileInfo, err error) error {
			if err == nil && (info.Sys().(*syscall.Stat_t).Uid != owner || info.Sys().(*syscall.Stat_t).Gid != owner) {
				t.Errorf("after %v, %s is not the owner's", after, path)
			}
			return err
		}))
	}

	s := h.StartIn(t, dir, "--secrets-encryption")
	s.Kubectl(t, "create", "secret", "generic", "kept")
	s.Kill()
	expectOwner("server")

	onlyRoots := filepath.Join(t.TempDir(), "backup.tar.gz")
	for _, verb := range [][]string{
		{"backup", "create"}, {"backup", "create", "-o", onlyRoots}, {"backup", "list"}, {"restore", onlyRoots},
		{"secrets-encrypt", "rotate"}, {"secrets-encrypt", "status"}, {"certificate", "rotate", "--client-ca"}, {"kubeconfig", "--user=operator"},
	} {
		s.Lite(t, verb...).Expect(t, 0)
		expectOwner(verb...)
	}
	h.StartIn(t, dir).Kubectl(t, "get", "secret", "kept")
}
