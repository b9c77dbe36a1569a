//go:build linux

package store

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/lite/lite/pkg/oci"
)

// spool holds the files of an archive by their digests, as a compressed one can only be read in order.
type spool struct {
	dir    string
	byPath map[string]ocispec.Descriptor
}

func (s spool) put(name string, content io.Reader) (ocispec.Descriptor, error) {
	file, err := os.CreateTemp(s.dir, "")
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	d := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayer}
	d.Digest, err = digest.FromReader(io.TeeReader(content, file))
	if err = errors.Join(err, file.Close()); err != nil {
		return d, err
	}
	s.byPath[path.Clean(name)] = d
	return d, os.Rename(file.Name(), filepath.Join(s.dir, d.Digest.Encoded()))
}

func (s spool) open(_ context.Context, d ocispec.Descriptor) (io.ReadCloser, error) {
	file, err := os.Open(filepath.Join(s.dir, d.Digest.Encoded()))
	if err != nil {
		return nil, fmt.Errorf("the archive has nothing with the digest %s: save it again", d.Digest)
	}
	return file, nil
}

func (s spool) fill(archive io.Reader) error {
	links := map[string]string{}
	for entries := tar.NewReader(archive); ; {
		switch header, err := entries.Next(); {
		case err == io.EOF:
			for name, target := range links {
				s.byPath[name] = s.byPath[target]
			}
			return nil
		case err != nil:
			return err
		case header.Typeflag == tar.TypeSymlink: // docker save's way with a layer that two images share
			links[path.Clean(header.Name)] = path.Join(path.Dir(header.Name), header.Linkname)
		case header.Typeflag == tar.TypeReg:
			if _, err := s.put(header.Name, entries); err != nil {
				return err
			}
		}
	}
}

// Import adds the images of a file that oci.Inspect has found to be WebAssembly.
func (s *Store) Import(ctx context.Context, file string, contents oci.Contents) error {
	dir, err := os.MkdirTemp(s.dir, "import-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	files := spool{dir, map[string]ocispec.Descriptor{}}
	if contents.Bare {
		return oci.Read(file, func(module io.Reader) error { return s.importBare(ctx, files, module, contents.Names) })
	}
	if err := oci.Read(file, files.fill); err != nil {
		return err
	}
	for _, entry := range contents.Entries {
		manifest := ocispec.Manifest{Config: files.byPath[path.Clean(entry.Config)]}
		for _, layer := range entry.Layers {
			manifest.Layers = append(manifest.Layers, files.byPath[path.Clean(layer)])
		}
		if entry.Manifest.Digest != "" {
			manifest, err = manifestOf(ctx, files.open, entry.Manifest)
		}
		if err == nil {
			_, err = s.add(ctx, files.open, manifest, entry.Names)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", strings.Join(entry.Names, ", "), err)
		}
	}
	return nil
}

func (s *Store) importBare(ctx context.Context, files spool, module io.Reader, names []string) error {
	layer, err := files.put("module", module)
	if err != nil {
		return err
	}
	layer.MediaType = "application/wasm"
	text, err := json.Marshal(ocispec.Image{Platform: ocispec.Platform{OS: "wasip1", Architecture: "wasm"}})
	if err != nil {
		return err
	}
	config, err := files.put("config", bytes.NewReader(text))
	if err == nil {
		_, err = s.add(ctx, files.open, ocispec.Manifest{Config: config, Layers: []ocispec.Descriptor{layer}}, names)
	}
	return err
}
