package datastore

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"filippo.io/age"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/test/harness"
)

func TestTwoBackupsToOneFile(t *testing.T) {
	s := harness.Start(t)
	file := filepath.Join(t.TempDir(), "archive")
	// Both have opened their files before the server answers either.
	must(t, s.Cmd.Process.Signal(syscall.SIGSTOP))
	var both []*exec.Cmd
	for range 2 {
		cmd := harness.Command(t, "backup", "create", "--data-dir", string(s.Dir), "--output", file)
		must(t, cmd.Start())
		until(t, "it to open a file", func() bool {
			open, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", cmd.Process.Pid))
			for _, link := range open {
				if target, _ := os.Readlink(link); filepath.Dir(target) == filepath.Dir(file) {
					return true
				}
			}
			return false
		})
		both = append(both, cmd)
	}
	first, second := both[0], both[1]
	must(t, second.Process.Signal(syscall.SIGSTOP))
	must(t, s.Cmd.Process.Signal(syscall.SIGCONT))
	must(t, first.Wait())
	err := verify(t, file)
	must(t, err)
	must(t, second.Process.Signal(syscall.SIGCONT))
	if err := second.Wait(); err == nil || len(harness.Must(os.ReadDir(filepath.Dir(file)))) != 1 {
		t.Errorf("the second gives %v, and leaves %s", err, listing(t, filepath.Dir(file)))
	}
}

func TestStalledDownloadHoldsUpNoOtherBackup(t *testing.T) {
	s := harness.Start(t, "--backup-interval=1s", "--backup-retention=1")
	// This is more than the connection's buffers hold.
	noise := make([]byte, 12<<20)
	_, _ = rand.Read(noise)
	harness.WriteFile(t, s.Dir.Join("manifests", "noise"), string(noise))
	answer := harness.Must(harness.Must(admin.Connect(s.Dir)).Open(t.Context(), http.MethodPost, backup.DownloadPath, nil))
	defer func() { _ = answer.Close() }()

	create(t, s, "later")
	revision := s.Status(t).Datastore.Revision
	until(t, "a scheduled backup", func() bool {
		list := harness.Must(backup.Setup{}.List(s.Dir))
		return len(list) > 0 && list[len(list)-1].Revision >= revision
	})
}

func TestSettingsThatWouldGiveNoBackupAreRefused(t *testing.T) {
	recipient := "--backup-recipient=" + harness.Must(age.GenerateHybridIdentity()).Recipient().String()
	for phrase, flags := range map[string][]string{
		"is for SQLite":      {"--datastore-endpoint=postgres://127.0.0.1/lite", "--cluster-secret=0123456789abcdef", "--auto-restore"},
		"age-keygen":         {"--etcd-s3-bucket=b"},
		"name alone":         {"--etcd-s3", recipient},
		"etcd-s3-insecure":   {"--etcd-s3-bucket=b", recipient, "--etcd-s3-endpoint=http://s3.example.com"},
		"AGE-SECRET-KEY-...": {"--backup-recipient=AGE-SECRET-KEY-1PRIVATE"},
		"not an age public":  {"--backup-recipient=# a whole key file\nAGE-SECRET-KEY-1PRIVATE"},
	} {
		if r := in(t, harness.NewDir(t), append([]string{"config", "validate"}, flags...)...).Expect(t, 2, phrase); strings.Contains(r.String(), "PRIVATE\"") {
			t.Error(r)
		}
	}
}
