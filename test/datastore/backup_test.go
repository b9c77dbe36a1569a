package datastore

import (
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/test/harness"
)

func TestBackupAndRestore(t *testing.T) {
	outside := t.TempDir()
	s := harness.StartIn(t, dirAt(t.TempDir(), "my data #1?"), "--backup-dir", filepath.Join(outside, "backups"))
	harness.WriteFile(t, s.Dir.Join("manifests", "app.yaml"), manifest("declared"))
	s.KubectlShows(t, "configmap/declared", "get", "configmaps", "-o", "name")
	create(t, s, "before")

	shelved := takeBackup(t, s.Dir)
	exported := takeBackup(t, s.Dir, "--output", filepath.Join(outside, "export.tar.gz"))
	piped := harness.WriteFile(t, filepath.Join(outside, "piped"), s.Lite(t, "backup", "create", "--output", "-").Expect(t, 0).Stdout)
	for _, archive := range []string{shelved, exported, piped} {
		err := verify(t, archive)
		if info := harness.Must(os.Stat(archive)); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s has mode %v and gives %v", archive, info.Mode(), err)
		}
	}
	s.Lite(t, "backup", "create", "--output", exported).Expect(t, 1, "exists")
	s.Lite(t, "backup", "create", "--output", filepath.Join(outside, "absent", "x")).Expect(t, 1, "absent/x: no such file")
	if shown := onTerminal(t, harness.Command(t, "backup", "create", "--data-dir", string(s.Dir))); !strings.Contains(shown,
		"Backing up: 100%") {
		t.Errorf("a terminal shows %q", shown)
	}
	restore(t, s.Dir, exported).Expect(t, 1, "while a server runs")
	after := create(t, s, "after")
	s.Stop(t)

	// The stopped server's backup directory is remembered.
	stopped := takeBackup(t, s.Dir)
	if list := listBackups(t, s.Dir); len(list) != 3 || list[0].Path != shelved || list[2].Path != stopped ||
		!strings.HasPrefix(stopped, outside) {
		t.Errorf("got %+v", list)
	}
	in(t, s.Dir, "backup", "list").Expect(t, 0, "SEQUENCE", "manual", stopped)
	port := "--https-listen-port=" + harness.Must(url.Parse(s.REST.Host)).Port()

	t.Run("in place", func(t *testing.T) {
		restore(t, s.Dir, exported).Expect(t, 0, s.Dir.Join("replaced", "1"))
		// What the restored database owns, but the directory no longer declares.
		must(t, os.Remove(s.Dir.Join("manifests", "app.yaml")))
		harness.WriteFile(t, s.Dir.Join("manifests", "other.yaml"), manifest("other"))
		restored := harness.StartIn(t, s.Dir, port)
		expect(t, s, map[string]bool{"before": true, "after": false, "declared": true, "other": true})
		wantExpiredWatch(t, s, after.ResourceVersion)
		restored.Stop(t)
	})

	t.Run("into an empty directory, from what was replaced", func(t *testing.T) {
		undo := takeBackup(t, dirAt(s.Dir.Join("replaced", "1")), "--output", filepath.Join(outside, "undo"))
		empty := dirAt(t.TempDir(), "new")
		// The restore fails near its end, and the server finishes it.
		harness.WriteFile(t, filepath.Join(empty.RestoredMarker(), "obstacle"), "")
		restore(t, empty, undo).Expect(t, 1, "unfinished")
		must(t, os.RemoveAll(empty.RestoredMarker()))
		if log := harness.StartIn(t, empty, port).Log(); !strings.Contains(log, "finished a restore") {
			t.Error("the server did not finish the restore")
		}
		// These are the clients of the old kubeconfig.
		expect(t, s, map[string]bool{"before": true, "after": true, "declared": true})
		wantExpiredWatch(t, s, after.ResourceVersion)
	})

	t.Run("bad input", func(t *testing.T) {
		empty := dirAt(t.TempDir(), "new")
		whole := harness.Must(os.ReadFile(exported))
		restore(t, empty, harness.WriteFile(t, filepath.Join(outside, "cut"), string(whole[:len(whole)/2]))).Expect(t, 1, "truncated")
		restore(t, empty, harness.WriteFile(t, filepath.Join(outside, "text"), manifest("x"))).Expect(t, 1, "not a lite backup")
		restore(t, empty, filepath.Join(outside, "absent")).Expect(t, 1, "no such file")
		in(t, empty, "restore", exported, piped).Expect(t, 2, "give one backup")
		in(t, empty, "backup", "create").Expect(t, 1, "holds no cluster")
		if _, err := os.Stat(string(empty)); err == nil {
			t.Error("the data directory was created")
		}
	})
}

// onTerminal runs a command with a terminal for standard error, and returns
// what that showed.
func onTerminal(t *testing.T, cmd *exec.Cmd) string {
	screen := harness.Must(os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0))
	defer func() { _ = screen.Close() }()
	must(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number := harness.Must(unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN))
	terminal := harness.Must(os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0))
	cmd.Stderr = terminal
	must(t, cmd.Start())
	must(t, terminal.Close())
	shown, _ := io.ReadAll(screen) // A terminal ends with an error.
	must(t, cmd.Wait())
	return string(shown)
}

func TestScheduledBackupsAndDamage(t *testing.T) {
	s := harness.StartIn(t, dirAt(t.TempDir(), "it's mine"), "--backup-interval=1s", "--backup-retention=2", "--secrets-encryption")
	s.Kubectl(t, "create", "secret", "generic", "login", "--from-literal=password=correct-horse")
	for i := range 3 {
		create(t, s, fmt.Sprint("change-", i))
		revision := s.Status(t).Datastore.Revision
		until(t, "a scheduled backup", func() bool {
			list := harness.Must(backup.Setup{}.List(s.Dir))
			return len(list) > 0 && len(list) <= 2 && list[len(list)-1].Revision >= revision
		})
	}
	s.Lite(t, "status").Expect(t, 0, "Backups:")
	s.Stop(t)

	// Another version starts, the key changes, and more is written.
	harness.WriteFile(t, s.Dir.Join("last-run.json"), `{"version": "v0.0.1"}`)
	in(t, s.Dir, "secrets-encrypt", "rotate").Expect(t, 0)
	s = harness.StartIn(t, s.Dir, "--backup-interval=0")
	list := listBackups(t, s.Dir)
	newest := list[len(list)-1]
	if newest.Kind != backup.Upgrade || newest.Version != "v0.0.1" {
		t.Errorf("the newest backup is %+v", newest)
	}
	create(t, s, "lost")
	harness.WriteFile(t, s.Dir.Join("manifests", "new.yaml"), manifest("newer-than-the-backup"))
	s.Kill()

	must(t, os.Truncate(newest.Path, newest.SizeBytes/2))
	good := list[len(list)-2]
	must(t, os.Truncate(s.Dir.Join("db", "state.db"), 0))
	refusal := harness.Run(t, harness.ServerCommand(t, s.Dir)).Expect(t, 1, "is empty", filepath.Base(good.Path))

	s = harness.StartIn(t, s.Dir, "--auto-restore")
	expect(t, s, map[string]bool{"change-2": true, "lost": false, "newer-than-the-backup": true})
	if secret := harness.Must(s.Client.CoreV1().Secrets("default").Get(t.Context(), "login",
		metav1.GetOptions{})); string(secret.Data["password"]) != "correct-horse" {
		t.Errorf("got %v", secret)
	}
	wentBack := "went back to " + good.Created.Format("2006-01-02T15:04:05Z")
	s.Lite(t, "status").Expect(t, 3, wentBack)
	if !strings.Contains(s.Log(), wentBack) {
		t.Error("the log does not say how far it went back")
	}
	s.Lite(t, "datastore", "acknowledge").Expect(t, 0, wentBack)
	s.Lite(t, "status").Expect(t, 0)
	if _, err := os.Stat(s.Dir.Join("replaced", "1", "db", "state.db-wal")); err != nil {
		t.Errorf("the damaged files were not kept: %v", err)
	}
	s.Stop(t)

	// Losing the whole directory is noticed too, and the advice works as printed.
	must(t, os.RemoveAll(s.Dir.DB()))
	harness.Run(t, harness.ServerCommand(t, s.Dir)).Expect(t, 1, "is missing")
	lines := strings.Split(refusal.Stderr, "\n")
	advice := lines[slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "  lite restore") })]
	shell := exec.Command("sh", "-c", `lite() { "$BINARY" "$@"; };`+advice)
	shell.Env = append(harness.Command(t).Env, "BINARY="+harness.Binary(t))
	harness.Run(t, shell).Expect(t, 0, "Restored")
	expect(t, harness.StartIn(t, s.Dir), map[string]bool{"change-2": true, "newer-than-the-backup": false})
}
