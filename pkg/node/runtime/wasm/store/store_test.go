//go:build linux

package store

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/lite/lite/pkg/oci"
	"github.com/lite/lite/pkg/oci/registries"
	"github.com/lite/lite/test/imagetest"
)

const module = "\x00asm\x01\x00\x00\x00"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// pack makes an archive of "name=content" and "name->target" entries.
func pack(entries ...string) []byte {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, entry := range entries {
		name, content, isFile := strings.Cut(entry, "=")
		header := &tar.Header{Name: name, Size: int64(len(content)), Mode: 0o4600}
		if !isFile {
			header.Typeflag = tar.TypeSymlink
			header.Name, header.Linkname, _ = strings.Cut(entry, "->")
		}
		must(0, w.WriteHeader(header))
		must(io.WriteString(w, content))
	}
	must(0, w.Close())
	return packed.Bytes()
}

func zip(content []byte) []byte {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	must(w.Write(content))
	must(0, w.Close())
	return zipped.Bytes()
}

// layout collects what a registry or an OCI archive would hold, in an order in which it can be pushed.
type layout struct {
	order []ocispec.Descriptor
	blobs map[digest.Digest][]byte
}

func (l *layout) add(kind string, content []byte) ocispec.Descriptor {
	d := ocispec.Descriptor{MediaType: kind, Digest: digest.FromBytes(content), Size: int64(len(content))}
	l.order, l.blobs[d.Digest] = append(l.order, d), content
	return d
}

func (l *layout) manifest(config ocispec.Descriptor, layers ...ocispec.Descriptor) ocispec.Descriptor {
	m := ocispec.Manifest{MediaType: ocispec.MediaTypeImageManifest, Config: config, Layers: layers}
	m.SchemaVersion = 2
	return l.add(m.MediaType, must(json.Marshal(m)))
}

func (l *layout) image(platform, entrypoint string, layers ...[]byte) ocispec.Descriptor {
	config := ocispec.Image{Config: ocispec.ImageConfig{Entrypoint: []string{entrypoint}}}
	config.OS, config.Architecture, _ = strings.Cut(platform, "/")
	var described []ocispec.Descriptor
	for _, layer := range layers {
		config.RootFS.DiffIDs, described = append(config.RootFS.DiffIDs, digest.FromBytes(layer)),
			append(described, l.add(ocispec.MediaTypeImageLayerGzip, zip(layer)))
	}
	d := l.manifest(l.add(ocispec.MediaTypeImageConfig, must(json.Marshal(config))), described...)
	d.Platform = &config.Platform
	return d
}

func (l *layout) index(manifests ...ocispec.Descriptor) ocispec.Descriptor {
	index := ocispec.Index{MediaType: ocispec.MediaTypeImageIndex, Manifests: manifests}
	index.SchemaVersion = 2
	return l.add(index.MediaType, must(json.Marshal(index)))
}

type example struct {
	top            ocispec.Descriptor
	files, refusal string
}

func examples() (*layout, map[string]example) {
	l := &layout{blobs: map[digest.Digest][]byte{}}
	plain := pack("app.wasm=" + module)
	container := l.image("linux/amd64", "/bin/sh", pack("bin/sh=ELF"))
	return l, map[string]example{
		"artifact": {
			top: l.manifest(l.add("application/vnd.wasm.config.v0+json", []byte(`{"architecture":"wasm","os":"wasip1"}`)),
				l.add("application/wasm", []byte(module))), files: "module.wasm",
		},
		"older": {
			top: l.manifest(l.add("application/vnd.wasm.config.v1+json", []byte("{}")),
				l.add("application/vnd.wasm.content.layer.v1+wasm", []byte(module))), files: "module.wasm",
		},
		"wasip1": {top: l.image("wasip1/wasm", "/app.wasm", plain), files: "app.wasm"},
		"built":  {top: l.image("linux/amd64", "/app.wasm", plain), files: "app.wasm"},
		"several": {
			top:   l.index(container, l.image("wasip2/wasm", "/other", pack("other=")), l.image("wasi/wasm", "/app.wasm", plain)),
			files: "app.wasm",
		},
		"layers": {
			top: l.image("wasip1/wasm", "/app.wasm", pack("gone=", "dir/old=", "../../up=", "app.wasm->/etc/passwd"),
				pack(".wh.gone=", "dir/new=", "dir/.wh..wh..opq=", "app.wasm="+module)),
			files: "app.wasm dir/new up",
		},
		"whiteouts": {
			top: l.image("wasip1/wasm", "/app.wasm", pack("a/b/c/bar=", "d/old="),
				pack("a/b/c/foo=", "a/.wh..wh..opq=", "d/new=", ".wh.d=", "app.wasm="+module)),
			files: "a/b/c/foo app.wasm d/new",
		},
		"escape":    {top: l.image("wasip1/wasm", "/app.wasm", pack("out->../..", "out/file=")), refusal: "escapes"},
		"container": {top: container, refusal: "not WebAssembly, but for linux/amd64"},
		"spin": {
			top: l.manifest(l.add("application/vnd.fermyon.spin.application.v1+config", []byte("{}")),
				l.add("application/vnd.wasm.content.layer.v1+wasm", []byte(module))), refusal: "is a Spin application",
		},
	}
}

func (e example) check(t *testing.T, s *Store, name string, err error) {
	t.Helper()
	image, found := s.Get(name)
	if e.refusal != "" {
		if found || err == nil || !strings.Contains(err.Error(), e.refusal) {
			t.Errorf("%s: got %v, want %q", name, err, e.refusal)
		}
		return
	}
	if err != nil || !found {
		t.Fatalf("%s: %v", name, err)
	}
	var files []string
	must(0, fs.WalkDir(os.DirFS(s.Root(image)), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && must(entry.Info()).Mode() == 0o644 {
			files = append(files, path)
		}
		return err
	}))
	if got := string(must(os.ReadFile(filepath.Join(s.Root(image), image.Config.Entrypoint[0])))); strings.Join(files, " ") != e.files ||
		got != module {
		t.Errorf("%s has %q, and the module %q", name, files, got)
	}
}

func TestPull(t *testing.T) {
	l, all := examples()
	real, secret := registry.New(registry.Logger(log.New(io.Discard, "", 0))), authn.AuthConfig{Username: "user", Password: "secret"}
	var tamper atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != secret.Password {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		} else if tamper.Load() && strings.HasSuffix(r.URL.Path, digest.FromString(module).String()) {
			_, _ = io.WriteString(w, module+"more")
		} else {
			real.ServeHTTP(w, r)
		}
	}))
	defer server.Close()
	put := func(method, path string, d ocispec.Descriptor) {
		request, answer := httptest.NewRequest(method, "/v2/app/"+path, bytes.NewReader(l.blobs[d.Digest])), httptest.NewRecorder()
		request.Header.Set("Content-Type", d.MediaType)
		real.ServeHTTP(answer, request)
		if answer.Code != http.StatusCreated {
			t.Fatal(path, answer.Body)
		}
	}
	for _, d := range l.order {
		if d.MediaType == ocispec.MediaTypeImageManifest || d.MediaType == ocispec.MediaTypeImageIndex {
			put(http.MethodPut, "manifests/"+d.Digest.String(), d)
		} else {
			put(http.MethodPost, "blobs/uploads/?digest="+d.Digest.String(), d)
		}
	}
	repository, dir := server.Listener.Addr().String()+"/app", t.TempDir()
	s := must(Open(dir))
	for tag, e := range all {
		put(http.MethodPut, "manifests/"+tag, e.top)
	}

	_, err := s.Pull(t.Context(), repository+":artifact", authn.AuthConfig{})
	example{refusal: "401"}.check(t, s, repository+":artifact", err)
	mirrored := must(Open(t.TempDir()))
	mirrored.Registries = registries.Source{File: filepath.Join(t.TempDir(), "registries.yaml"), OnlyMirrors: true}
	text := fmt.Sprintf("mirrors: {far.example: {endpoint: [%q], rewrite: {^team/: ''}}}\nconfigs: {'*': {auth: {username: a, password: %q}}}",
		server.URL, secret.Password)
	if err := os.WriteFile(mirrored.Registries.File, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := mirrored.Pull(t.Context(), "far.example/team/app:artifact", authn.AuthConfig{}); err != nil {
		t.Error("through a mirror:", err)
	}
	tamper.Store(true)
	_, err = s.Pull(t.Context(), repository+":artifact", secret)
	example{refusal: "checksum"}.check(t, s, repository+":artifact", err)
	tamper.Store(false)
	for tag, e := range all {
		_, err := s.Pull(t.Context(), repository+":"+tag, secret)
		e.check(t, s, repository+":"+tag, err)
		e.check(t, must(Open(dir)), repository+"@"+e.top.Digest.String(), err)
	}

	t.Log("a tag that moves leaves the earlier image its digest")
	put(http.MethodPut, "manifests/artifact", all["wasip1"].top)
	_, err = s.Pull(t.Context(), repository+":artifact", secret)
	all["wasip1"].check(t, s, repository+":artifact", err)
	all["artifact"].check(t, s, repository+"@"+all["artifact"].top.Digest.String(), nil)
	for _, image := range s.List() {
		must(0, s.Remove(image.ID))
	}
	if left := must(os.ReadDir(dir)); len(left) != 1 {
		t.Errorf("with no images, the store has %v", left)
	}
}

func TestPlainHTTPIsOnlyForThisHost(t *testing.T) {
	response, err := onlyTLS{}.RoundTrip(httptest.NewRequest(http.MethodGet, "http://registry.invalid/v2/",
		nil)) //nolint:bodyclose // there must be none
	if response != nil || !strings.Contains(err.Error(), "a certificate") {
		t.Error(err)
	}
}

func importFile(t *testing.T, s *Store, name string, content []byte) error {
	file := filepath.Join(t.TempDir(), name)
	must(0, os.WriteFile(file, content, 0o600))
	contents, err := oci.Inspect(file)
	if err != nil {
		return err
	}
	return s.Import(t.Context(), file, contents)
}

func TestImport(t *testing.T) {
	l, all := examples()
	s := must(Open(t.TempDir()))
	var reach func(d ocispec.Descriptor) []string
	reach = func(d ocispec.Descriptor) []string {
		var parts struct {
			Config            ocispec.Descriptor
			Layers, Manifests []ocispec.Descriptor
		}
		_ = json.Unmarshal(l.blobs[d.Digest], &parts) // most are no manifest
		entries := []string{"blobs/sha256/" + d.Digest.Encoded() + "=" + string(l.blobs[d.Digest])}
		for _, part := range slices.Concat(parts.Layers, parts.Manifests, []ocispec.Descriptor{parts.Config}) {
			if part.Digest != "" {
				entries = append(entries, reach(part)...)
			}
		}
		return entries
	}
	all["several"] = example{top: all["several"].top, refusal: "an archive of its own"}
	for tag, e := range all {
		e.top.Annotations = map[string]string{ocispec.AnnotationRefName: tag}
		archive := pack(append(reach(e.top),
			"index.json="+string(must(json.Marshal(ocispec.Index{Manifests: []ocispec.Descriptor{e.top}}))))...)
		e.check(t, s, "localhost/app:"+tag, importFile(t, s, "app.tar.gz", zip(archive)))
		if e.refusal == "" {
			e.check(t, s, "localhost/app@"+e.top.Digest.String(), nil)
		}
	}

	example{files: "module.wasm"}.check(t, s, "localhost/my-app", importFile(t, s, "My_App.WASM", []byte(module)))
	example{files: "module.wasm"}.check(t, s, "localhost/zipped", importFile(t, s, "zipped.wasm.gz", zip([]byte(module))))
	example{refusal: "is not WebAssembly"}.check(t, s, "localhost/empty", importFile(t, s, "empty.wasm", nil))

	var saved bytes.Buffer
	must(0, imagetest.Write(&saved, imagetest.Image{
		Names: []string{"saved:1"}, Config: ocispec.ImageConfig{Entrypoint: []string{"/a.wasm"}},
		Layers: [][]byte{pack("a.wasm="+module, "note=sound")},
	}))
	example{refusal: "does not have that digest"}.check(t, s, "saved:1",
		importFile(t, s, "saved.tar", bytes.Replace(saved.Bytes(), []byte("sound"), []byte("wrong"), 1)))
	example{files: "a.wasm note"}.check(t, s, "saved:1", importFile(t, s, "saved.tar", saved.Bytes()))
}
