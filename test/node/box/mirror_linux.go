package box

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/imagetest"
)

// Mirror serves images at an address of the box, as containerd's mirror of the registries in their names.
// Hosts that are made afterwards use it too.
func Mirror(t testing.TB, address string, all ...imagetest.Image) {
	t.Helper()
	mustBeInside(t)
	server := &httptest.Server{Listener: h.Must(net.Listen("tcp", address+":0")), Config: &http.Server{Handler: Registry(all...)}}
	server.Start()
	t.Cleanup(server.Close)
	for _, image := range all {
		registry, _, _ := strings.Cut(image.Names[0], "/")
		h.WriteFile(t, "/etc/containerd/certs.d/"+registry+"/hosts.toml", fmt.Sprintf("[host.%q]\n", server.URL))
	}
}

// Registry serves images by their names, less the host.
func Registry(all ...imagetest.Image) http.Handler {
	// Blobs go by their digest, and manifests by their path too.
	content := map[string][]byte{}
	describe := func(kind string, blob []byte) oci.Descriptor {
		id := digest.FromBytes(blob)
		content[id.String()] = blob
		return oci.Descriptor{MediaType: kind, Digest: id, Size: int64(len(blob))}
	}
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, key := range []string{r.URL.Path, path.Base(r.URL.Path)} {
			if blob, ok := content[key]; ok {
				w.Header().Set("Content-Type", oci.MediaTypeImageManifest)
				http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(blob))
				return
			}
		}
		http.NotFound(w, r)
	})
	for _, image := range all {
		config := oci.Image{
			Platform: oci.Platform{OS: "linux", Architecture: runtime.GOARCH}, Config: image.Config, RootFS: oci.RootFS{Type: "layers"},
		}
		manifest := oci.Manifest{MediaType: oci.MediaTypeImageManifest}
		for _, blob := range image.Layers {
			layer := describe(oci.MediaTypeImageLayer, blob)
			manifest.Layers, config.RootFS.DiffIDs = append(manifest.Layers, layer), append(config.RootFS.DiffIDs, layer.Digest)
		}
		manifest.SchemaVersion, manifest.Config = 2, describe(oci.MediaTypeImageConfig, h.Must(json.Marshal(config)))
		text := h.Must(json.Marshal(manifest))
		describe(manifest.MediaType, text)
		_, rest, _ := strings.Cut(image.Names[0], "/")
		content["/v2/"+strings.Replace(rest, ":", "/manifests/", 1)] = text
	}
	return handler
}
