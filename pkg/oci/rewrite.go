package oci

import (
	"archive/tar"
	"encoding/json"
	"io"
	"path"
	"slices"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Rewrite copies an archive with an index of lite's own, which has one entry for each name, and only this machine's platform.
// containerd's releases differ in how they would read the original's.
func Rewrite(to io.Writer, archive io.Reader, entries []Entry) error {
	out := tar.NewWriter(to)
	for in := tar.NewReader(archive); ; {
		header, err := in.Next()
		if err == io.EOF {
			break
		} else if err != nil {
			return err
		}
		if slices.Contains([]string{dockerManifestFile, ocispec.ImageIndexFile, ocispec.ImageLayoutFile}, path.Clean(header.Name)) {
			continue
		}
		kept := &tar.Header{Typeflag: header.Typeflag, Name: header.Name, Linkname: header.Linkname, Size: header.Size, Mode: header.Mode}
		if err := out.WriteHeader(kept); err != nil {
			return err
		}
		if _, err := io.Copy(out, in); err != nil {
			return err
		}
	}
	if err := writeIndex(out, entries); err != nil {
		return err
	}
	return out.Close()
}

func writeIndex(out *tar.Writer, entries []Entry) error {
	if entries[0].Manifest.Digest == "" {
		return writeJSON(out, dockerManifestFile, entries)
	}
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}}
	for _, entry := range entries {
		for _, name := range entry.Names {
			m := entry.Manifest
			index.Manifests = append(index.Manifests, ocispec.Descriptor{
				MediaType: m.MediaType, Digest: m.Digest, Size: m.Size, Annotations: map[string]string{nameAnnotation: name},
			})
		}
	}
	if err := writeJSON(out, ocispec.ImageLayoutFile, ocispec.ImageLayout{Version: ocispec.ImageLayoutVersion}); err != nil {
		return err
	}
	return writeJSON(out, ocispec.ImageIndexFile, index)
}

func writeJSON[T []Entry | ocispec.Index | ocispec.ImageLayout](out *tar.Writer, name string, content T) error {
	text, err := json.Marshal(content)
	if err == nil {
		err = out.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(text))})
	}
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}
