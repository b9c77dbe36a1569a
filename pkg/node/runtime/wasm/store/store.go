//go:build linux

// Package store keeps WebAssembly images unpacked on disk, each with its machine code.
package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/distribution/reference"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/singleflight"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/oci/registries"
)

// IDPrefix starts every image's id, which no container image's does.
const IDPrefix = "wasm:"

const indexFile = "index.json"

// Image is an entry of the index, which later releases read: fields are only ever added.
type Image struct {
	// ID follows from the digests of the configuration and the layers.
	ID string `json:"id"`
	// Names are full references, by tag or by digest.
	Names  []string            `json:"names"`
	Size   uint64              `json:"size"`
	Inodes uint64              `json:"inodes"`
	Config ocispec.ImageConfig `json:"config"`
}

// Store may be used by many goroutines.
type Store struct {
	// Registries may be set before the first pull.
	Registries registries.Source

	dir string

	mu     sync.Mutex
	images []Image

	compiles singleflight.Group
	// compiling lets one compiler run at a time, as each needs many times its module's size in memory.
	compiling sync.Mutex
}

// Open removes what an interrupted pull has left in dir.
func Open(dir string) (*Store, error) {
	if err := atomicfile.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	s := &Store{dir: dir}
	// All that a lost index costs is fetching the images again.
	if text, err := os.ReadFile(filepath.Join(dir, indexFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	} else if json.Unmarshal(text, &s.images) != nil {
		s.images = nil
	}
	s.images = slices.DeleteFunc(s.images, func(i Image) bool {
		_, err := os.Stat(s.Root(i))
		return err != nil
	})
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if _, known := s.Get(IDPrefix + entry.Name()); !known && entry.Name() != indexFile {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return s, err
}

// Dir is where the images are.
func (s *Store) Dir() string { return s.dir }

func (s *Store) dirOf(i Image) string {
	return filepath.Join(s.dir, strings.TrimPrefix(i.ID, IDPrefix))
}

// Root is the directory of an image's files.
func (s *Store) Root(i Image) string { return filepath.Join(s.dirOf(i), "root") }

// List returns every image.
func (s *Store) List() []Image {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.images)
}

// Get finds an image by its id, or by a name as a pod may write it.
func (s *Store) Get(name string) (Image, bool) {
	full := name
	if parsed, err := reference.ParseDockerRef(name); err == nil {
		full = parsed.String()
	}
	for _, image := range s.List() {
		if image.ID == name || slices.Contains(image.Names, full) {
			return image, true
		}
	}
	return Image{}, false
}

// Has reports whether Get would find them all.
func (s *Store) Has(_ context.Context, names ...string) (bool, error) {
	return !slices.ContainsFunc(names, func(name string) bool {
		_, found := s.Get(name)
		return !found
	}), nil
}

// Remove takes an image and all its names away, if there is one.
func (s *Store) Remove(name string) error {
	image, found := s.Get(name)
	if !found {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.save(slices.DeleteFunc(slices.Clone(s.images), func(i Image) bool { return i.ID == image.ID })); err != nil {
		return err
	}
	return os.RemoveAll(s.dirOf(image))
}

// commit gives an image its names, and takes them from any other. unpacked is its directory, unless the store has it already.
func (s *Store) commit(image Image, unpacked string, names []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	images := slices.Clone(s.images)
	if !slices.ContainsFunc(images, func(i Image) bool { return i.ID == image.ID }) {
		if unpacked == "" {
			return errors.New("the image was removed meanwhile")
		}
		// Saving the index syncs the rename too.
		if err := errors.Join(os.RemoveAll(s.dirOf(image)), os.Rename(unpacked, s.dirOf(image))); err != nil {
			return err
		}
		images = append(images, image)
	}
	for i, other := range images {
		kept := slices.DeleteFunc(slices.Clone(other.Names), func(name string) bool { return slices.Contains(names, name) })
		if other.ID == image.ID {
			kept = slices.Compact(slices.Sorted(slices.Values(append(kept, names...))))
		}
		images[i].Names = kept
	}
	return s.save(images)
}

func (s *Store) save(images []Image) error {
	if err := atomicfile.WriteJSON(filepath.Join(s.dir, indexFile), images); err != nil {
		return fmt.Errorf("recording the images: %w", err)
	}
	s.images = images
	return nil
}
