package box

import (
	"archive/tar"
	"bytes"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/imagetest"
)

// A File of a layer is a link if it has a Target, and a directory if its path ends in a slash.
type File struct {
	Mode    int64
	Content []byte
	Target  string
}

// Layer is a set of files, by path.
type Layer map[string]File

var library = regexp.MustCompile(`(/\S+) \(0x`)

// AddProgram copies one of the host's programs in, with any libraries that it needs.
func (l Layer) AddProgram(program, to string) {
	path := h.Must(exec.LookPath(program))
	l[to] = File{Mode: 0o755, Content: h.Must(os.ReadFile(path))}
	needed, _ := exec.Command("ldd", path).Output() // it fails for a static program
	for _, match := range library.FindAllStringSubmatch(string(needed), -1) {
		l[match[1]] = File{Mode: 0o755, Content: h.Must(os.ReadFile(match[1]))}
	}
}

// Tar packs the layer.
func (l Layer) Tar() []byte {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, path := range slices.Sorted(maps.Keys(l)) {
		file := l[path]
		header := &tar.Header{Name: path[1:], Mode: file.Mode, Size: int64(len(file.Content)), Linkname: file.Target}
		if file.Target != "" {
			header.Typeflag = tar.TypeSymlink
		}
		if err := w.WriteHeader(header); err != nil {
			panic(err)
		}
		h.Must(w.Write(file.Content))
	}
	if err := w.Close(); err != nil {
		panic(err)
	}
	return packed.Bytes()
}

// BusyboxLayer is a small system made from the host's busybox.
func BusyboxLayer(t testing.TB) Layer {
	h.RequireRoot(t, "busybox")
	layer := Layer{
		"/tmp/": {Mode: 0o1777}, "/root/": {Mode: 0o700},
		"/etc/passwd": {Mode: 0o644, Content: []byte("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")},
		"/etc/group":  {Mode: 0o644, Content: []byte("root:x:0:\nnogroup:x:65534:\n")},
	}
	for applet := range strings.FieldsSeq(h.Run(t, exec.Command("busybox", "--list")).Expect(t, 0).Stdout) {
		layer["/bin/"+applet] = File{Mode: 0o777, Target: "busybox"}
	}
	layer.AddProgram("busybox", "/bin/busybox")
	return layer
}

// Busybox is an image of that layer.
func Busybox(t testing.TB, names ...string) imagetest.Image {
	return imagetest.Image{
		Names: names, Config: oci.ImageConfig{Cmd: []string{"sh"}, Env: []string{"PATH=/usr/local/bin:/usr/bin:/bin"}},
		Layers: [][]byte{BusyboxLayer(t).Tar()},
	}
}

// WriteArchive writes images to a file, and returns its path.
func WriteArchive(t testing.TB, path string, all ...imagetest.Image) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	file := h.Must(os.Create(path))
	if err := errors.Join(imagetest.Write(file, all...), file.Close()); err != nil {
		t.Fatal(err)
	}
	return path
}
