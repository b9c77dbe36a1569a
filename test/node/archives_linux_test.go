package node

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

// layout is an OCI archive in the making.
type layout struct{ files box.Layer }

func newLayout() layout {
	return layout{box.Layer{"/oci-layout": {Mode: 0o644, Content: []byte(`{"imageLayoutVersion": "1.0.0"}`)}}}
}

func (l layout) add(kind string, blob []byte) oci.Descriptor {
	d := oci.Descriptor{MediaType: kind, Digest: digest.FromBytes(blob), Size: int64(len(blob))}
	l.files["/blobs/sha256/"+d.Digest.Encoded()] = box.File{Mode: 0o644, Content: blob}
	return d
}

// image is one that prints a word.
func (l layout) image(t *testing.T, arch, word string) oci.Descriptor {
	layer, platform := l.add(oci.MediaTypeImageLayer, box.BusyboxLayer(t).Tar()), oci.Platform{OS: "linux", Architecture: arch}
	config := oci.Image{
		Platform: platform, Config: oci.ImageConfig{Cmd: []string{"/bin/echo", word}}, RootFS: oci.RootFS{
			Type: "layers", DiffIDs: []digest.Digest{layer.Digest},
		},
	}
	d := l.add(oci.MediaTypeImageManifest, h.Must(json.Marshal(oci.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageManifest,
		Config: l.add(oci.MediaTypeImageConfig, h.Must(json.Marshal(config))), Layers: []oci.Descriptor{layer},
	})))
	d.Platform = &platform
	return d
}

func indexOf(manifests ...oci.Descriptor) []byte {
	return h.Must(json.Marshal(oci.Index{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageIndex, Manifests: manifests,
	}))
}

func (l layout) save(t *testing.T, file, annotation, name string, top oci.Descriptor) string {
	top.Annotations = map[string]string{annotation: name}
	l.files["/index.json"] = box.File{Mode: 0o644, Content: indexOf(top)}
	return h.WriteFile(t, filepath.Join("/run", file), string(l.files.Tar()))
}

// prints runs an image that must be at hand, and returns its output.
func prints(t *testing.T, image string) string {
	t.Helper()
	name := box.Sh(t, `echo '{apiVersion: v1, kind: Pod, metadata: {generateName: run-}, spec: {restartPolicy: Never,
		containers: [{name: main, image: "`+image+`", imagePullPolicy: Never}]}}' | sed '1i---' | kubectl create -o name -f -`)
	if state := box.Await(t, "kubectl get "+name+" --no-headers | grep 'Completed\\|Err'"); !strings.Contains(state, "Completed") {
		t.Errorf("%s: %s", image, state)
		return ""
	}
	return box.Sh(t, "kubectl logs "+name)
}

func TestArchivesAsToolsWriteThem(t *testing.T) {
	if !alone(t) {
		return
	}
	const wholeName = "io.containerd.image.name"
	box.Start(t)
	imports := func(file string) {
		t.Helper()
		if r := box.Try(t, "lite images import "+file); r.Code != 0 {
			t.Error(r)
		}
	}

	t.Log("Docker's containerd store lists platforms that it does not hold")
	l := newLayout()
	own := l.image(t, runtime.GOARCH, "several")
	top := l.add(oci.MediaTypeImageIndex, indexOf(newLayout().image(t, "386", "absent"), own, newLayout().image(t, "arm", "absent")))
	imports(l.save(t, "several.tar", wholeName, "docker.io/library/several:1", top))
	for _, name := range []string{"several:1", "several:1@" + top.Digest.String(), "several@" + own.Digest.String()} {
		expect(t, prints(t, name), "several")
	}
	box.Sh(t, "lite images list", top.Digest.String())

	t.Log("names with a digest, and short ones")
	l = newLayout()
	top = l.image(t, runtime.GOARCH, "pinned")
	imports(l.save(t, "pinned.tar", wholeName, "registry.example/pinned:1@"+top.Digest.String(), top))
	expect(t, prints(t, "registry.example/pinned:1")+prints(t, "registry.example/pinned@"+top.Digest.String()), "pinnedpinned")
	l = newLayout()
	imports(l.save(t, "short.tar", oci.AnnotationRefName, "short:1", l.image(t, runtime.GOARCH, "short")))
	expect(t, prints(t, "short:1"), "short")

	l = newLayout()
	box.Try(t, "lite images import "+l.save(t, "foreign.tar", wholeName, "docker.io/library/foreign:1", l.image(t, "s390x", ""))).Expect(t,
		1, "only for linux/s390x")
}

func TestTwoArchivesOfOneTag(t *testing.T) {
	if !alone(t) {
		return
	}
	version := func(word string) string {
		app := box.Busybox(t, "app:1")
		app.Config.Cmd = []string{"echo", word}
		return box.WriteArchive(t, "/run/"+word+".tar", app)
	}
	box.Start(t)
	box.Sh(t, "lite images import "+version("older"))
	box.Sh(t, "lite images import "+version("newer"))
	expect(t, prints(t, "app:1"), "newer")
	box.Sh(t, "lite images list", "app:1 (replaced by newer.tar)")
	box.Sh(t, "lite status", "older.tar and newer.tar give the name docker.io/library/app:1 to different images")
	if err := os.Remove(filepath.Join(box.Data.Images(), "newer.tar")); err != nil {
		t.Fatal(err)
	}
	box.Await(t, "! lite images list 2>&1 | grep newer")
	expect(t, prints(t, "app:1"), "older")
}

// In a container, the data directory may be on an overlay, on which containerd cannot stack its own.
func TestImagesOnAnOverlay(t *testing.T) {
	if !alone(t) {
		return
	}
	box.Sh(t, "cd /var/lib; mv lite lower; mkdir lite upper work; "+
		"mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay lite")
	app := box.Busybox(t, "registry.example/app:1")
	app.Config.Cmd = []string{"echo", "pulled"}
	box.Mirror(t, "127.0.0.1", app)
	s := box.Start(t)
	box.Sh(t, "lite status; cat /run/lite/containerd.toml", `snapshotter = "native"`)
	s.Apply(t, pod("imported", "sleep 1000", "", ""))
	box.Sh(t, "kubectl run pulled --restart=Never --image=registry.example/app:1")
	awaitPods(t, "imported")
	expect(t, box.Await(t, "kubectl logs pulled | grep ."), "pulled")
}
