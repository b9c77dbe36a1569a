package backup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/test/datastore/smalldisk"
)

func restored(t *testing.T, archive string) map[string]string {
	t.Helper()
	dir := datadir.Dir(t.TempDir())
	_, err := restoreFile(t.Context(), archive, dir)
	must(t, err)
	return stoppedState(t, dir)
}

func shelved(t *testing.T, s Source) (names []string) {
	t.Helper()
	list, err := s.List(s.DataDir)
	must(t, err)
	for _, e := range list {
		names = append(names, fmt.Sprint(e.Sequence, "-", e.Kind))
	}
	return names
}

// One writer passes a counter round the keys in order, while history is purged.
// At any one revision the values step down once, by one.
func TestBackupUnderLoadIsOfOneMoment(t *testing.T) {
	const keys = 40
	s := cluster(t, t.TempDir(), "a")
	round := func(n int) {
		for key := range keys {
			put(t, s, fmt.Sprint("/ring/", key), fmt.Sprintf("%-100000d", n))
		}
	}
	round(0)
	done := make(chan struct{})
	var load sync.WaitGroup
	defer load.Wait()
	defer close(done)
	for _, work := range []func(int){round, func(int) { must(t, s.db().Purge(t.Context())) }} {
		load.Go(func() {
			for n := 1; ; n++ {
				select {
				case <-done:
					return
				default:
					work(n)
				}
			}
		})
	}
	for range 5 {
		got := restored(t, create(t, s, Manual).Path)
		values := make([]int, keys)
		for key := range values {
			var err error
			values[key], err = strconv.Atoi(strings.TrimSpace(got[fmt.Sprint("/ring/", key)]))
			must(t, err)
		}
		slices.Reverse(values)
		if !slices.IsSorted(values) || values[keys-1]-values[0] > 1 {
			t.Fatalf("the backup holds %v", values)
		}
	}
}

func TestWhatManifestsAreArchived(t *testing.T) {
	s := cluster(t, t.TempDir(), "a")
	want, manifests := state(t, s), s.DataDir.Manifests()
	write(t, filepath.Join(manifests, ".git", "HEAD"), "hidden")
	must(t, errors.Join(
		os.Symlink(write(t, filepath.Join(t.TempDir(), "target"), "linked"), filepath.Join(manifests, "link.yaml")),
		os.Symlink("absent", filepath.Join(manifests, "dangling.yaml")),
		os.Symlink(".", filepath.Join(manifests, "loop")),
		os.Symlink("..", filepath.Join(manifests, "data")),
		syscall.Mkfifo(filepath.Join(manifests, "pipe.yaml"), 0o600),
		os.Truncate(write(t, filepath.Join(manifests, "disk.img"), ""), maxFileBytes+1),
	))
	want["manifests/link.yaml"] = "linked"
	e := create(t, s, Manual)
	if got := restored(t, e.Path); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if skipped := strings.Join(e.Skipped, "\n"); len(e.Skipped) != 2 || !strings.Contains(skipped, "dangling.yaml") ||
		!strings.Contains(skipped, "disk.img") {
		t.Errorf("skipped %s", skipped)
	}
}

func TestSchedule(t *testing.T) {
	s, stranger := cluster(t, t.TempDir(), "a"), cluster(t, t.TempDir(), "b")
	stranger.BackupDir = s.DataDir.Backups()
	due := func(why string, interval time.Duration, want bool) {
		t.Helper()
		if e, err := s.CreateIfDue(t.Context(), interval, 2, ClusterOnly); err != nil || (e != nil) != want {
			t.Fatalf("%s: got %v, %v", why, e, err)
		}
	}
	create(t, stranger, Scheduled)
	due("there is none of this cluster", time.Hour, true)
	put(t, s, "/registry/leases/kube-system/a", "renewed")
	put(t, s, "/registry/events/default/a", "happened")
	due("only Leases and Events changed", 0, false)
	put(t, s, "/registry/pods/default/a", "created")
	due("it is too early", time.Hour, false)
	must(t, s.db().Close())
	s = open(t, s.DataDir)
	due("a restart does not make it later", time.Hour, false)
	due("an object changed", 0, true)
	create(t, s, Manual)
	due("a manual backup has it all", 0, false)

	// Neither file times nor the width of a number decide the order.
	renamed := filepath.Join(s.DataDir.Backups(), "lite-999999-scheduled.tar.gz")
	must(t, os.Rename(create(t, s, Scheduled).Path, renamed))
	must(t, os.Chtimes(renamed, time.Unix(1, 0), time.Unix(1, 0)))
	write(t, s.DataDir.Join("manifests", "app.yaml"), "edited")
	due("a manifest changed", 0, true)
	if got := shelved(t, s); !slices.Equal(got, []string{"1-scheduled", "4-manual", "999999-scheduled", "1000000-scheduled"}) {
		t.Errorf("got %v", got)
	}
}

func TestBackupBeforeAnotherVersion(t *testing.T) {
	s := cluster(t, t.TempDir(), "a")
	for _, start := range []struct{ version, backedUp string }{
		{"v1", ""}, {"v1", ""}, {"v2", "v1"}, {"v2", ""}, {"v3", "v2"}, {"v2", "v3"},
	} {
		s.Version = start.version
		put(t, s, "/changed", start.version)
		must(t, s.db().Close())
		e, err := s.Begin(t.Context(), s.DataDir)
		s = open(t, s.DataDir)
		must(t, err)
		if (e == nil) != (start.backedUp == "") || e != nil && e.Version != start.backedUp {
			t.Fatalf("%+v: got %+v", start, e)
		}
	}
	if got := shelved(t, s); !slices.Equal(got, []string{"2-upgrade", "3-upgrade"}) {
		t.Errorf("got %v", got)
	}
}

func TestShortOfSpace(t *testing.T) {
	if !smalldisk.Enter(t) {
		return
	}
	s := cluster(t, t.TempDir(), "a")
	s.BackupDir = smalldisk.Mount(t, t.TempDir(), 70)
	first := create(t, s, Scheduled)
	put(t, s, "/changed", "value")
	write(t, filepath.Join(s.BackupDir, "other"), strings.Repeat("x", 10<<20))
	if _, err := s.CreateIfDue(t.Context(), 0, 1, ClusterOnly); !errors.Is(err, errNoSpace) {
		t.Errorf("a scheduled backup gives %v", err)
	}

	// The room goes while a manual one is under way.
	var fill sync.Once
	_, err := s.Create(t.Context(), Manual, ClusterOnly, func(float64) { fill.Do(func() { t.Cleanup(smalldisk.Fill(t, s.BackupDir)) }) })
	if names, _ := os.ReadDir(s.BackupDir); err == nil || len(names) != 3 {
		t.Errorf("got %v, and the directory holds %v", err, names)
	}
	if _, err := restoreFile(t.Context(), first.Path, datadir.Dir(s.BackupDir+"/data")); err == nil {
		t.Error("a restore onto a full disk succeeds")
	}
	restored(t, first.Path)
}

func TestAnswerThatIsCutShortIsAnError(t *testing.T) {
	recorder := httptest.NewRecorder()
	Respond(recorder, func(archive io.Writer, _ Progress) (Entry, error) {
		_, err := archive.Write([]byte("archive"))
		return Entry{Sequence: 1}, err
	})
	answer := recorder.Body.Bytes()
	var archive bytes.Buffer
	if e, err := Receive(bytes.NewReader(answer), &archive, nil); err != nil || e.Sequence != 1 || archive.String() != "archive" {
		t.Errorf("got %v, %v, %q", e, err, &archive)
	}
	for cut := range len(answer) - 1 {
		if _, err := Receive(bytes.NewReader(answer[:cut]), io.Discard, nil); err == nil {
			t.Fatalf("%q passes for a whole answer", answer[:cut])
		}
	}
}
