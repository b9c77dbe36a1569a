package oci

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	"github.com/ulikunitz/xz"

	"github.com/lite/lite/test/imagetest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func writeFile(t *testing.T, name string, content []byte) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, content, 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

// tarOf takes names and contents in turn.
func tarOf(files ...string) []byte {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for file := range slices.Chunk(files, 2) {
		must(0, w.WriteHeader(&tar.Header{Name: file[0], Size: int64(len(file[1]))}))
		must(io.WriteString(w, file[1]))
	}
	must(0, w.Close())
	return packed.Bytes()
}

func TestInspect(t *testing.T) {
	var plain bytes.Buffer
	must(0, imagetest.Write(&plain, imagetest.Image{Names: []string{"app:1", "registry.example/b"}, Layers: [][]byte{make([]byte, 5000)}}))
	compressed := func(with func(io.Writer) io.WriteCloser) []byte {
		var out bytes.Buffer
		w := with(&out)
		must(w.Write(plain.Bytes()))
		must(0, w.Close())
		return out.Bytes()
	}
	zipped := compressed(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })
	indexFor := func(arch, annotations string) []byte {
		config := `{"os": "linux", "architecture": "` + arch + `"}`
		manifest := `{"config": {"digest": "` + digest.FromString(config).String() + `"}}`
		return tarOf("./index.json",
			`{"manifests": [{"digest": "`+digest.FromString(manifest).String()+`", "annotations": {`+annotations+`}}]}`,
			"blobs/sha256/"+digest.FromString(config).Encoded(), config, "blobs/sha256/"+digest.FromString(manifest).Encoded(), manifest)
	}
	index := func(annotations string) []byte { return indexFor(runtime.GOARCH, annotations) }
	zstandard := compressed(func(w io.Writer) io.WriteCloser { return must(zstd.NewWriter(w)) })
	const named = `"io.containerd.image.name": "a:1"`
	const both, broken = "docker.io/library/app:1 registry.example/b:latest", "not a whole tar archive"
	for name, c := range map[string]struct {
		content []byte
		want    string
	}{
		"plain.tar":        {plain.Bytes(), both},
		"gzip-misnamed.xz": {zipped, both},
		"xz":               {compressed(func(w io.Writer) io.WriteCloser { return must(xz.NewWriter(w)) }), both},
		"zstd":             {zstandard, both},
		"pzstd":            {append([]byte("\x50\x2a\x4d\x18\x04\x00\x00\x00size"), zstandard...), both},
		"foreign":          {indexFor("s390x", named), "only for linux/s390x"},
		"foreign, older":   {bytes.ReplaceAll(plain.Bytes(), []byte(`"linux"`), []byte(`"plan9"`)), "only for plan9/"},
		"tampered":         {bytes.ReplaceAll(index(named), []byte(`{"config": {`), []byte(`{"config" :{`)), "does not have that digest"},
		"hollow":           {tarOf("index.json", `{"manifests": [{"annotations": {`+named+`}}]}`), "lacks parts of a:1"},
		"containerd": {
			index(`"io.containerd.image.name": "a.example/b:1", "org.opencontainers.image.ref.name": "1"`), "a.example/b:1",
		},
		"podman":         {index(`"org.opencontainers.image.ref.name": "localhost/b:1"`), "localhost/b:1"},
		"My App.oci.tar": {index(`"org.opencontainers.image.ref.name": "v2"`), "localhost/my-app:v2"},
		"unnamed":        {tarOf("manifest.json", `[{"RepoTags": null}]`), "gives its images no names"},
		"misnamed":       {tarOf("manifest.json", `[{"RepoTags": ["Not A Name"]}]`), "which no pod could ask for"},
		"exported":       {tarOf("bin/sh", ""), "not `docker export`"},
		"cut":            {plain.Bytes()[:3000], broken},
		"cut.gz":         {zipped[:len(zipped)/2], broken},
		"text":           {[]byte(strings.Repeat("<html>404</html>", 99)), broken},
		"empty":          {nil, "holds no image"},
	} {
		contents, err := Inspect(writeFile(t, name, c.content))
		if got := strings.Join(contents.Names, " "); err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, c.want)
		}
	}
}
