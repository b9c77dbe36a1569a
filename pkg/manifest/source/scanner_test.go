package source

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/manifest/parse"
)

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write makes files below dir. Content that starts with "-> " makes a link.
func write(t testing.TB, dir string, files map[string]string) string {
	t.Helper()
	for name, content := range files {
		name = filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			must(t, os.Symlink(target, name+".new"))
			must(t, os.Rename(name+".new", name))
		} else {
			must(t, os.WriteFile(name, []byte(content), 0o644))
		}
	}
	return dir
}

// show renders a directory as "path=object,flag path=...".
func show(dir Dir) string {
	if dir.Err != nil {
		return dir.Err.Error()
	}
	var files []string
	for _, f := range dir.Files {
		var parts []string
		for _, o := range f.Objects {
			parts = append(parts, o.Key.Name)
		}
		for i, set := range []bool{f.Skipped, f.Included, f.Empty, len(f.Errors) > 0, f.Opaque} {
			if set {
				parts = append(parts, []string{"SKIPPED", "INCLUDED", "EMPTY", "ERROR", "OPAQUE"}[i])
			}
		}
		files = append(files, f.Path+"="+strings.Join(parts, ","))
	}
	return strings.Join(files, " ")
}

func scanOnce(s *scanner, byContent bool) Dir {
	return s.scan(hints{byContent: byContent, watch: func(string, string) {}})[0]
}

func TestRead(t *testing.T) {
	for name, test := range map[string]struct {
		files map[string]string
		want  string
	}{
		"similar names": {
			map[string]string{
				"m/a/ns.yaml": configMap("a"), "m/b/ns.yaml": configMap("b"), "m/x.1.yaml": configMap("c"), "m/My_App.YML": configMap("d"),
			},
			"My_App.YML=d a/ns.yaml=a b/ns.yaml=b x.1.yaml=c",
		},
		"litter": {
			map[string]string{
				"m/.x.yaml.swp": "?", "m/x.yaml~": "?", "m/#x.yaml#": "?", "m/README.md": "?",
				"m/._x.yaml": "?", "m/.#x.yaml": "-> nowhere", "m/.git/a.json": "?",
			},
			"",
		},
		"mounted ConfigMap": {
			map[string]string{"m/..2026/a.yaml": configMap("a"), "m/..data": "-> ..2026", "m/a.yaml": "-> ..data/a.yaml"},
			"a.yaml=a",
		},
		"links out": {
			map[string]string{"m/file.yaml": "-> ../x/a.txt", "m/folder": "-> ../y", "x/a.txt": configMap("a"), "y/b.yaml": configMap("b")},
			"file.yaml=a folder/b.yaml=b",
		},
		"two ways to one folder": {map[string]string{"m/current": "-> v2", "m/v2/a.yaml": configMap("a")}, "current/a.yaml=a"},
		"loops": {
			map[string]string{"m/a.yaml": configMap("a"), "m/self.yaml": "-> self.yaml", "m/sub/back": "-> ..", "m/up": "-> .."},
			"a.yaml=a self.yaml=ERROR,OPAQUE sub/back=ERROR up=ERROR",
		},
		"dangling links": {map[string]string{"m/a.yaml": "-> gone", "m/usb": "-> gone"}, "a.yaml=ERROR,OPAQUE usb=ERROR,OPAQUE"},
		"empty and broken": {
			map[string]string{"m/a.yaml": "", "m/b.yaml": "a: b: c", "m/c.yaml": "# nothing\n"},
			"a.yaml=EMPTY,OPAQUE b.yaml=ERROR,OPAQUE c.yaml=",
		},
		"markers": {
			map[string]string{
				"m/a.yaml": configMap("a"), "m/a.yaml.skip": "", "m/gone.yaml.skip": "", "m/sub/b.yaml": configMap("b"), "m/sub.skip": "",
			},
			"a.yaml=a,SKIPPED gone.yaml=SKIPPED sub/b.yaml=b,SKIPPED sub=SKIPPED",
		},
	} {
		t.Run(name, func(t *testing.T) {
			root := filepath.Join(write(t, t.TempDir(), test.files), "m")
			if got := show((Reader{}).Read(root)); got != test.want {
				t.Errorf(" got %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestSpecialFilesBlockNothing(t *testing.T) {
	root := write(t, t.TempDir(), map[string]string{"a.yaml": configMap("a"), "device.yaml": "-> /dev/zero", "huge.yaml": "x"})
	must(t, syscall.Mkfifo(filepath.Join(root, "fifo.yaml"), 0o644))
	must(t, syscall.Mkfifo(filepath.Join(root, "pipe"), 0o644))
	must(t, os.Truncate(filepath.Join(root, "huge.yaml"), parse.MaxFileSize+1))
	s := &scanner{roots: []string{root}}
	for range 2 {
		if got, want := show(scanOnce(s, true)), "a.yaml=a device.yaml=ERROR fifo.yaml=ERROR huge.yaml=ERROR,OPAQUE"; got != want {
			t.Errorf(" got %s\nwant %s", got, want)
		}
	}
}

func TestUnusableDirectory(t *testing.T) {
	root := write(t, t.TempDir(), map[string]string{"file": "x"})
	dirs := (Reader{}).ReadAll([]string{filepath.Join(root, "missing"), filepath.Join(root, "file")})
	if !errors.Is(dirs[0].Err, fs.ErrNotExist) || !errors.Is(dirs[1].Err, syscall.ENOTDIR) {
		t.Errorf("got %v and %v", dirs[0].Err, dirs[1].Err)
	}
}

func TestDirectoryInsideAnotherIsReadOnce(t *testing.T) {
	root := write(t, t.TempDir(), map[string]string{"a.yaml": configMap("a"), "site/b.yaml": configMap("b")})
	dirs := (Reader{}).ReadAll([]string{root, filepath.Join(root, "site")})
	if got := show(dirs[0]) + " | " + show(dirs[1]); got != "a.yaml=a | b.yaml=b" {
		t.Errorf("got %s", got)
	}
}

func TestOnlyChangedFilesAreParsed(t *testing.T) {
	root := write(t, t.TempDir(), map[string]string{"a.yaml": configMap("a"), "b.yaml": configMap("b"), "c.yaml": configMap("c")})
	s := &scanner{roots: []string{root}}
	before := scanOnce(s, false)
	write(t, root, map[string]string{"a.yaml": configMap("changed"), "b.yaml": configMap("b")})
	after := scanOnce(s, true)
	for i, wantSame := range []bool{false, true, true} {
		if same := before.Files[i].Content == after.Files[i].Content; same != wantSame {
			t.Errorf("%s kept its content: %v, want %v", after.Files[i].Path, same, wantSame)
		}
	}
}

func TestScanByContentDistrustsTheFileSystem(t *testing.T) {
	root := write(t, t.TempDir(), map[string]string{"a.yaml": configMap("a")})
	name := filepath.Join(root, "a.yaml")
	s := &scanner{roots: []string{root}}
	scanOnce(s, false)
	write(t, root, map[string]string{"a.yaml": configMap("b")})
	// As on a network mount that caches attributes.
	s.units[name].inputs[name].stamp, _ = stat(name)
	if got := show(scanOnce(s, false)) + " " + show(scanOnce(s, true)); got != "a.yaml=a a.yaml=b" {
		t.Errorf("got %s", got)
	}
}

func TestFileBeingWrittenIsLeftAsItWas(t *testing.T) {
	root := hostfs.Resolve(write(t, t.TempDir(), map[string]string{"a.yaml": configMap("a")}))
	s := &scanner{roots: []string{root}}
	scanOnce(s, false)
	write(t, root, map[string]string{"a.yaml": configMap("half"), "b.yaml": configMap("half")})
	busy := map[string]bool{filepath.Join(root, "a.yaml"): true, filepath.Join(root, "b.yaml"): true}
	if got := show(s.scan(hints{touched: busy, watch: func(string, string) {}})[0]); got != "a.yaml=a" {
		t.Errorf("got %s", got)
	}
}

func TestForgottenBodyIsReadAgain(t *testing.T) {
	root := write(t, t.TempDir(), map[string]string{"a.yaml": configMap("a")})
	file := (Reader{}).Read(root).Files[0]
	ForgetAllBut(nil)
	if body, err := file.Body(0); err != nil || !strings.Contains(string(body), `"name":"a"`) {
		t.Errorf("got %s, %v", body, err)
	}
	ForgetAllBut(nil)
	write(t, root, map[string]string{"a.yaml": configMap("b")})
	if _, err := file.Body(0); !errors.Is(err, ErrChanged) {
		t.Errorf("got %v, want ErrChanged", err)
	}
}

func TestReadFS(t *testing.T) {
	dir, err := ReadFS(fstest.MapFS{"dns/a.yaml": {Data: []byte(configMap("a"))}, "embed.go": {}})
	must(t, err)
	ForgetAllBut(nil)
	if _, err := dir.Files[0].Body(0); err != nil || show(dir) != "dns/a.yaml=a" {
		t.Errorf("got %s, %v", show(dir), err)
	}
}

// BenchmarkRescan measures a scan in which nothing has changed.
func BenchmarkRescan(b *testing.B) {
	for _, count := range []int{100, 1000} {
		files := map[string]string{}
		for i := range count {
			files[fmt.Sprintf("%d.yaml", i)] = strings.Repeat(configMap("a")+"---\n", 10)
		}
		s := &scanner{roots: []string{write(b, b.TempDir(), files)}}
		scanOnce(s, false)
		b.Run(fmt.Sprintf("files=%d", count), func(b *testing.B) {
			for b.Loop() {
				scanOnce(s, false)
			}
		})
	}
}
