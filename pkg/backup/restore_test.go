package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/test/datastore/smalldisk"
)

const dieVariable = "BACKUP_TEST_DIE_AT_STEP"

func TestMain(m *testing.M) {
	left, err := strconv.Atoi(os.Getenv(dieVariable))
	if err != nil {
		os.Exit(m.Run())
	}
	step = func() {
		left--
		if left < 0 {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	}
	if _, err := restoreFile(context.Background(), os.Args[1], datadir.Dir(os.Args[2])); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func TestRestoreSurvivesAKillAtEveryStep(t *testing.T) {
	source := cluster(t, t.TempDir(), "archived")
	addData(t, source, "archived")
	archive, archived := createWithVolumes(t, source).Path, state(t, source)
	undone, finished := 0, 0
	for step, killed := 0, true; killed; step++ {
		target := cluster(t, t.TempDir(), "present")
		addData(t, target, "present")
		dir, present := target.DataDir, state(t, target)
		must(t, target.db().Close())
		cmd := exec.Command(os.Args[0], archive, string(dir))
		cmd.Env = append(os.Environ(), fmt.Sprint(dieVariable, "=", step))
		output, err := cmd.CombinedOutput()
		killed = !cmd.ProcessState.Exited()
		if !killed && err != nil {
			t.Fatalf("step %d: %s", step, output)
		}

		// A key that something makes afresh meanwhile must displace neither.
		if _, err := os.Stat(dir.Join("pki", "server-ca.key")); err != nil {
			write(t, dir.Join("pki", "server-ca.key"), "fresh")
		}
		_, err = Resume(dir)
		must(t, err)
		// For the comparison, as a volume is set aside on its own disk.
		_ = os.Rename(dir.Join("storage", replacedVolumes, "1"), dir.Join("replaced", "1", "storage"))
		if _, err := os.Stat(dir.Join("storage", stagedVolumes)); err == nil {
			t.Errorf("step %d leaves staged volumes", step)
		}
		switch got := stoppedState(t, dir); {
		case maps.Equal(got, present):
			undone++
		case !maps.Equal(got, archived):
			t.Fatalf("step %d leaves a mixture: %v", step, got)
		case !maps.Equal(stoppedState(t, datadir.Dir(dir.Join("replaced", "1"))), present):
			t.Fatalf("step %d loses what was replaced", step)
		default:
			finished++
			if _, err := os.Stat(dir.RestoredMarker()); err != nil {
				t.Errorf("step %d: %v", step, err)
			}
		}
		if _, err := os.Stat(staged(dir)); err == nil {
			t.Errorf("step %d leaves the staged files", step)
		}
	}
	if undone < 3 || finished < 10 {
		t.Errorf("%d restores were undone and %d finished", undone, finished)
	}
}

func TestEachRestoreMovesTheRevisionOn(t *testing.T) {
	s := cluster(t, t.TempDir(), "a")
	archive := create(t, s, Manual).Path
	for range 2 {
		dir := s.DataDir
		put(t, s, "/later", "value")
		seen := s.db().Revision()
		must(t, s.db().Close())
		_, err := restoreFile(t.Context(), archive, dir)
		must(t, err)
		s = open(t, dir)
		if stats := s.db().Stats(); stats.CompactRevision <= seen || stats.Recovery != "" {
			t.Errorf("clients have seen %d, and the store has %+v", seen, stats)
		}
	}
}

func TestBadArchivesAreRefusedBeforeAnythingIsTouched(t *testing.T) {
	source := cluster(t, t.TempDir(), "archived")
	good, err := os.ReadFile(create(t, source, Manual).Path)
	must(t, err)
	target := cluster(t, filepath.Join(t.TempDir(), "data"), "present")
	must(t, target.db().Close())
	lock, err := target.DataDir.Lock()
	must(t, err)
	must(t, lock.Unlock())
	around := filepath.Dir(string(target.DataDir))
	before := files(t, around, "")
	refused := func(name string, archive []byte, want string) {
		t.Helper()
		_, err := restoreFile(t.Context(), write(t, filepath.Join(t.TempDir(), "archive"), string(archive)), target.DataDir)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
		if !maps.Equal(files(t, around, ""), before) {
			t.Fatalf("%s: files have changed", name)
		}
	}
	// These have valid checksums, so each is refused for its own fault.
	made := func(h Header, add func(*archiveWriter) error) []byte {
		var archive bytes.Buffer
		must(t, pack(&archive, nil, func(to io.Writer) error {
			w, err := newArchiveWriter(to, h)
			must(t, err)
			return errors.Join(add(w), w.endHead(), w.tar.Close())
		}))
		return archive.Bytes()
	}
	holding := func(names ...string) []byte {
		return made(Header{Format: plainFormat}, func(w *archiveWriter) error {
			for _, name := range names {
				must(t, w.addBytes(name, bytes.Repeat([]byte("text"), 100)))
			}
			return nil
		})
	}

	for _, name := range []string{
		"../x", "pki/../../x", filepath.Join(around, "x"), "manifests/./x", "pki", "kubeconfig", "db/state.db-wal",
	} {
		refused(name, holding(name), "which no lite backup does")
	}
	for _, kind := range []byte{tar.TypeSymlink, tar.TypeLink, tar.TypeFifo} {
		refused("a link", made(Header{Format: plainFormat}, func(w *archiveWriter) error {
			return w.tar.WriteHeader(&tar.Header{Typeflag: kind, Name: "pki/x", Linkname: around})
		}), "which no lite backup does")
	}
	refused("a name twice", holding("pki/x", "pki/x"), "which no lite backup does")
	refused("no database", holding("pki/x"), "holds no database")
	refused("not a database", holding(databaseName), "its database is damaged")
	refused("newer", made(Header{Format: format + 1, Version: "v9"}, func(*archiveWriter) error { return nil }), "use lite v9")
	refused("edited", made(Header{Format: plainFormat}, func(w *archiveWriter) error {
		defer w.sums.Truncate(w.sums.Len())
		return w.addBytes(databaseName, nil)
	}), "checksums do not match")

	var foreign bytes.Buffer
	zip := gzip.NewWriter(&foreign)
	must(t, tar.NewWriter(zip).WriteHeader(&tar.Header{Name: "README"}))
	must(t, zip.Close())
	refused("foreign", foreign.Bytes(), "not a lite backup")
	for cut := len(good) - 1; cut >= 0; cut -= 1 + (len(good)-cut)/4 {
		refused(fmt.Sprint("cut at ", cut), good[:cut], "cannot use")
	}
	content, err := gunzip(good)
	must(t, err)
	for at := 0; at < len(good); at += 37 {
		flipped := bytes.Clone(good)
		flipped[at] ^= 0xff
		// Some changes are no damage: one to the time in gzip's header, or to the place from which a run of zeros is copied.
		if same, err := gunzip(flipped); err == nil && bytes.Equal(same, content) {
			continue
		}
		refused(fmt.Sprint("flipped at ", at), flipped, "cannot use")
	}
}

func gunzip(zipped []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(zipped))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func TestRestoreWritesOnlyWhatIsItsOwn(t *testing.T) {
	source, elsewhere := cluster(t, t.TempDir(), "archived"), t.TempDir()
	source.ManifestsDirs = []string{source.DataDir.Manifests(), elsewhere}
	write(t, filepath.Join(elsewhere, "x.yaml"), "then")
	archive := create(t, source, Manual).Path
	write(t, filepath.Join(elsewhere, "x.yaml"), "now")

	dir := datadir.Dir(t.TempDir())
	must(t, os.Symlink(elsewhere, dir.Manifests()))
	restored, err := restoreFile(t.Context(), archive, dir)
	must(t, err)
	if got := files(t, elsewhere, ""); !maps.Equal(got, map[string]string{"x.yaml": "now"}) || restored.Replaced != "" {
		t.Errorf("the linked directory holds %v after %+v", got, restored)
	}
	if files(t, restored.Unplaced[elsewhere], "")["x.yaml"] != "then" ||
		files(t, restored.Unplaced[dir.Manifests()], "")["app.yaml"] != "archived" {
		t.Errorf("the archived manifests are not in %v", restored.Unplaced)
	}
}

func TestRestoreAcrossMounts(t *testing.T) {
	if !smalldisk.Enter(t) {
		return
	}
	source := cluster(t, t.TempDir(), "archived")
	archive := create(t, source, Manual).Path
	dir, checkout := datadir.Dir(t.TempDir()), t.TempDir()
	smalldisk.Mount(t, dir.DB(), 16)
	must(t, os.Mkdir(dir.Manifests(), 0o700))
	must(t, syscall.Mount(checkout, dir.Manifests(), "", syscall.MS_BIND, ""))
	defer func() { must(t, syscall.Unmount(dir.Manifests(), 0)) }()
	must(t, cluster(t, string(dir), "present").db().Close())

	_, err := restoreFile(t.Context(), archive, dir)
	must(t, err)
	if got := stoppedState(t, dir); got["/name"] != "archived" || got["manifests/app.yaml"] != "present" {
		t.Errorf("got %v", got)
	}
	if got := stoppedState(t, datadir.Dir(dir.Join("replaced", "1"))); got["/name"] != "present" {
		t.Errorf("kept %v", got)
	}
}

func TestAutoRestoreTakesOnlyThisClustersBackups(t *testing.T) {
	s, stranger := cluster(t, t.TempDir(), "mine"), cluster(t, t.TempDir(), "stranger")
	s.BackupDir = t.TempDir()
	stranger.BackupDir = s.BackupDir
	mine := create(t, s, Scheduled)
	create(t, stranger, Scheduled)
	must(t, s.db().Close())

	must(t, os.RemoveAll(s.DataDir.DB()))
	store, err := s.Open(t.Context(), s.DataDir, options(s.DataDir), true)
	must(t, err)
	s.Store = store
	if state(t, s)["/name"] != "mine" {
		t.Errorf("got %v", state(t, s))
	}
	must(t, store.Close())

	must(t, os.RemoveAll(s.DataDir.DB()))
	must(t, os.Remove(mine.Path))
	if _, err := s.Open(t.Context(), s.DataDir, options(s.DataDir), true); err == nil || !strings.Contains(err.Error(), "no good backup") {
		t.Errorf("got %v", err)
	}
}
