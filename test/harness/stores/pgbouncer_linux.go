package stores

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/bench"
)

// PgBouncer runs one in transaction mode before a PostgreSQL, and returns the flags that lead lite through it.
func (s *Store) PgBouncer(t testing.TB) []string {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program = "/usr/sbin/pgbouncer"
	}
	h.Require(t, program)
	// It refuses root, and another user can enter PostgreSQL's directory.
	dir, target, port := filepath.Dir(s.Data), h.Must(url.Parse(s.Endpoint)), bench.FreePort(t)
	for name, text := range map[string]string{
		"users": fmt.Sprintf("%q %q\n", "lite", Password),
		"pgbouncer.ini": fmt.Sprintf("[databases]\n* = host=%s port=%s\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %s\n"+
			"unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 4\n",
			target.Hostname(), target.Port(), port),
	} {
		if err := os.Chmod(h.WriteFile(t, filepath.Join(dir, name), text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.Command(program, "pgbouncer.ini")
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: 65534, Gid: 65534}
	}
	h.Eventually(t, "PgBouncer", h.LaunchUntil(t, cmd, os.Kill).LogHas("process up"))
	return s.With("--datastore-endpoint=" + strings.Replace(s.Endpoint, target.Host, "127.0.0.1:"+port, 1))
}
