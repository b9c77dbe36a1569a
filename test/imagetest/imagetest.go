// Package imagetest writes the images that tests run, as no registry can be reached.
package imagetest

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// Image is one for this machine's architecture.
type Image struct {
	Names  []string
	Config oci.ImageConfig
	// Layers are tar archives.
	Layers [][]byte
}

// Write writes images as `docker save` does. The same images give the same bytes.
func Write(w io.Writer, images ...Image) (err error) {
	type entry struct {
		Config           string
		RepoTags, Layers []string
	}
	archive, written := tar.NewWriter(w), map[string]bool{}
	add := func(name string, content []byte) string {
		if err == nil && !written[name] {
			written[name] = true
			if err = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}); err == nil {
				_, err = archive.Write(content)
			}
		}
		return name
	}
	var manifest []entry
	for _, image := range images {
		e := entry{RepoTags: image.Names}
		config := oci.Image{
			Platform: oci.Platform{OS: "linux", Architecture: runtime.GOARCH}, Config: image.Config, RootFS: oci.RootFS{Type: "layers"},
		}
		for _, layer := range image.Layers {
			id := digest.FromBytes(layer)
			config.RootFS.DiffIDs, e.Layers = append(config.RootFS.DiffIDs, id), append(e.Layers, add(id.Encoded()+".tar", layer))
		}
		text, failure := json.Marshal(config)
		if failure != nil {
			return fmt.Errorf("%v: %w", image.Names, failure)
		}
		e.Config = add(digest.FromBytes(text).Encoded()+".json", text)
		manifest = append(manifest, e)
	}
	text, failure := json.Marshal(manifest)
	add("manifest.json", text)
	return errors.Join(err, failure, archive.Close())
}
