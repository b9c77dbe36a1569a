package source

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// watch returns a function that waits until root reads as want. Polling is off,
// so only an event can get it there.
func watch(t *testing.T, root string) func(want string) Snapshot {
	snapshots := make(chan Snapshot)
	w := Reader{}.NewWatcher([]string{root}, nil, slog.New(slog.DiscardHandler))
	w.pollEvery = time.Hour
	go w.Run(t.Context(), snapshots)
	return func(want string) Snapshot {
		t.Helper()
		got := "nothing"
		for timeout := time.After(30 * time.Second); ; {
			select {
			case s := <-snapshots:
				got = show(s.Dirs[0])
				if got == want {
					return s
				}
			case <-timeout:
				t.Fatalf(" got %s\nwant %s", got, want)
			}
		}
	}
}

func TestWatcherFollowsFilesAndFolders(t *testing.T) {
	t.Parallel()
	base := t.TempDir()
	root := filepath.Join(base, "not", "yet")
	await := watch(t, root)
	await("no such file or directory")
	write(t, root, map[string]string{"a/b/c.yaml": configMap("a")})
	await("a/b/c.yaml=a")
	must(t, os.Rename(filepath.Join(root, "a"), filepath.Join(root, "z")))
	await("z/b/c.yaml=a")
	write(t, root, map[string]string{"z/b/c.yaml": configMap("b")})
	await("z/b/c.yaml=b")
	write(t, root, map[string]string{"z/b/c.yaml.skip": ""})
	await("z/b/c.yaml=b,SKIPPED")
	must(t, os.RemoveAll(filepath.Join(root, "z")))
	await("")
}

func TestWatcherFollowsAReplacedDirectory(t *testing.T) {
	t.Parallel()
	base := write(t, t.TempDir(), map[string]string{"m/a.yaml": configMap("a"), "new/a.yaml": configMap("b")})
	root := filepath.Join(base, "m")
	await := watch(t, root)
	first := await("a.yaml=a")
	must(t, os.Rename(root, filepath.Join(base, "old")))
	must(t, os.Rename(filepath.Join(base, "new"), root))
	if second := await("a.yaml=b"); second.Dirs[0].ID == first.Dirs[0].ID {
		t.Error("the new directory has the old one's identity")
	}
	write(t, root, map[string]string{"a.yaml": configMap("c")})
	third := await("a.yaml=c")

	must(t, os.RemoveAll(root))
	must(t, os.Mkdir(root, 0o755))
	for await("").Dirs[0].ID == third.Dirs[0].ID {
		t.Log("saw the old directory emptied; the new one must follow")
	}
	write(t, root, map[string]string{"a.yaml": configMap("d")})
	await("a.yaml=d")
}

func TestWatcherFollowsLinks(t *testing.T) {
	t.Parallel()
	base := write(t, t.TempDir(), map[string]string{
		"current": "-> v1", "v1/m/a.yaml": "-> ../../x/one", "v2/m/b.yaml": configMap("z"),
		"x/one": configMap("a"), "x/two": configMap("b"),
	})
	for _, name := range []string{"x/one", "x/two"} {
		must(t, os.Chtimes(filepath.Join(base, name), time.Unix(1, 0), time.Unix(1, 0)))
	}
	await := watch(t, filepath.Join(base, "current", "m"))
	await("a.yaml=a")
	write(t, base, map[string]string{"v1/m/a.yaml": "-> ../../x/two"})
	await("a.yaml=b")
	write(t, base, map[string]string{"x/two": configMap("c")})
	await("a.yaml=c")
	write(t, base, map[string]string{"current": "-> v2"})
	await("b.yaml=z")
}

func TestWatcherFollowsAKustomizationsInputs(t *testing.T) {
	t.Parallel()
	base := write(t, t.TempDir(), map[string]string{"m/kustomization.yaml": "resources: [../x/a.yaml]", "x/a.yaml": configMap("a")})
	await := watch(t, filepath.Join(base, "m"))
	await("kustomization.yaml=a")
	write(t, base, map[string]string{"x/a.yaml": configMap("b")})
	await("kustomization.yaml=b")
}

func TestWatcherPollsForWhatHasNoEvent(t *testing.T) {
	t.Parallel()
	base := write(t, t.TempDir(), map[string]string{"m/a.yaml": configMap("a")})
	// A write through a hard link elsewhere is as silent as one on a file server.
	must(t, os.Link(filepath.Join(base, "m/a.yaml"), filepath.Join(base, "other")))
	w := Reader{}.NewWatcher([]string{filepath.Join(base, "m")}, nil, slog.New(slog.DiscardHandler))
	w.pollEvery = 10 * time.Millisecond
	snapshots := make(chan Snapshot)
	go w.Run(t.Context(), snapshots)
	for s := range snapshots {
		if !s.Changed && s.Quiet > 0 {
			break
		}
	}
	write(t, base, map[string]string{"other": configMap("changed")})
	for timeout := time.After(30 * time.Second); ; {
		select {
		case s := <-snapshots:
			if show(s.Dirs[0]) != "a.yaml=changed" {
				continue
			}
			if !s.Changed || s.Quiet != 0 {
				t.Errorf("the change came with Changed %v and Quiet %v", s.Changed, s.Quiet)
			}
		case <-timeout:
			t.Fatal("the change was not found")
		}
		return
	}
}
