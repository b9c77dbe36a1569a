package tree

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func packed(t *testing.T, dir string) []byte {
	t.Helper()
	var stream bytes.Buffer
	w := tar.NewWriter(&stream)
	must(t, errors.Join(Write(t.Context(), w, dir, "v", func(name string, err error) { t.Errorf("%s: %v", name, err) }), w.Close()))
	return stream.Bytes()
}

func extract(stream []byte, into string) error {
	x, err := NewExtractor(into, true)
	for r := tar.NewReader(bytes.NewReader(stream)); err == nil; {
		var h *tar.Header
		if h, err = r.Next(); err == io.EOF {
			return x.Close()
		} else if err == nil {
			err = x.Add(h, r)
		}
	}
	return err
}

func describe(t *testing.T, dir string) string {
	t.Helper()
	var text strings.Builder
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		must(t, err)
		info, _ := entry.Info()
		stat := info.Sys().(*syscall.Stat_t)
		target, _ := os.Readlink(path)
		fmt.Fprintf(&text, "%q %v %d:%d %q", strings.TrimPrefix(path, dir), info.Mode(), stat.Uid, stat.Gid, target)
		if info.Mode().IsRegular() {
			content, _ := os.ReadFile(path)
			fmt.Fprintf(&text, " %d %d %q sparse=%t", stat.Nlink, len(content), bytes.Trim(content, "\x00"), stat.Blocks*512 < stat.Size)
		}
		if target == "" {
			fmt.Fprint(&text, " ", info.ModTime().UnixNano())
		}
		text.WriteString("\n")
		return nil
	}))
	return text.String()
}

func TestADirectoryComesBackAsItWas(t *testing.T) {
	dir := t.TempDir()
	made, err := exec.Command("sh", "-ec", `cd "$0"; mkdir -p a/b empty sticky; echo data >a/b/file; ln a/b/file hard; ln -s /etc/passwd out
		ln -s missing dangling; mkfifo pipe; : >"$(printf 'odd\n\377 name')"; head -c 8192 /dev/zero >zeros
		echo middle | dd of=holes bs=1M seek=3 2>/dev/null; dd if=/dev/null of=holes bs=1M seek=9 2>/dev/null
		if [ "$(id -u)" = 0 ]; then chown -h 999:70000 a/b a/b/file out; chmod 500 a; fi; chmod 4751 a/b/file; chmod 1777 sticky`, dir).CombinedOutput()
	if err != nil {
		t.Fatalf("%s", made)
	}
	stream, into := packed(t, dir), t.TempDir()
	must(t, extract(stream, into))
	if got, want := describe(t, filepath.Join(into, "v")), describe(t, dir); got != want || !strings.Contains(want, "sparse=true") {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	if !bytes.Equal(packed(t, dir), stream) {
		t.Error("the same directory gives another stream, which would be sent again")
	}
}

func TestAStreamWritesNothingOutside(t *testing.T) {
	outside := t.TempDir()
	must(t, os.WriteFile(filepath.Join(outside, "file"), nil, 0o600))
	before := describe(t, outside)
	link := &tar.Header{Name: "v/link", Typeflag: tar.TypeSymlink, Linkname: outside, Uid: os.Getuid(), Gid: os.Getgid()}
	for name, last := range map[string]*tar.Header{
		"a file behind a link":    {Name: "v/link/new", Typeflag: tar.TypeReg},
		"a pipe behind a link":    {Name: "v/link/new", Typeflag: tar.TypeFifo},
		"a link made a directory": {Name: "v/link", Typeflag: tar.TypeDir},
		"a hard link":             {Name: "v/hard", Typeflag: tar.TypeLink, Linkname: "v/link/file"},
		"a way up":                {Name: "..", Typeflag: tar.TypeDir},
		"a device":                {Name: "v/disk", Typeflag: tar.TypeBlock},
	} {
		var stream bytes.Buffer
		w := tar.NewWriter(&stream)
		must(t, errors.Join(w.WriteHeader(&tar.Header{Name: "v", Typeflag: tar.TypeDir, Mode: 0o700, Uid: os.Getuid(), Gid: os.Getgid()}),
			w.WriteHeader(link), w.WriteHeader(last), w.Close()))
		if err := extract(stream.Bytes(), t.TempDir()); err == nil || describe(t, outside) != before {
			t.Errorf("%s: %v", name, err)
		}
	}
}
