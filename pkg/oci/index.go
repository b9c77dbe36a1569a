package oci

import (
	"archive/tar"
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/lite/lite/pkg/oci/wasmformat"
)

const (
	dockerManifestFile = "manifest.json"
	maxIndexBytes      = 4 << 20
)

// archiveIndex is what the JSON files of an archive say.
type archiveIndex struct {
	docker           []Entry
	index            ocispec.Index
	wasm, containers bool
	// These go by the path in the archive.
	documents map[string]document
	files     map[string]bool
}

// A document is an index, a manifest or a configuration.
type document struct {
	digest    digest.Digest
	manifests []ocispec.Descriptor
	manifest  ocispec.Manifest
	platform  ocispec.Platform
}

func (f *archiveIndex) read(entries *tar.Reader) error {
	for {
		header, err := entries.Next()
		if err == io.EOF {
			return nil
		}
		if err == nil {
			name := path.Clean(header.Name)
			f.files[name] = true
			switch {
			case name == dockerManifestFile:
				err = json.NewDecoder(io.LimitReader(entries, maxIndexBytes)).Decode(&f.docker)
			case name == ocispec.ImageIndexFile:
				err = json.NewDecoder(io.LimitReader(entries, maxIndexBytes)).Decode(&f.index)
			case header.Size <= maxIndexBytes:
				f.sniff(name, bufio.NewReader(entries))
			}
		}
		if err != nil {
			return unreadable(err)
		}
	}
}

// sniff notes a file if it is a document. The next entry's header tells of an archive that breaks off here.
func (f *archiveIndex) sniff(name string, file *bufio.Reader) {
	if start, _ := file.Peek(64); !bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) {
		return
	}
	text, _ := io.ReadAll(file)
	var index ocispec.Index
	var config ocispec.Image
	d := document{digest: digest.FromBytes(text)}
	switch {
	case json.Unmarshal(text, &index) == nil && index.Manifests != nil:
		d.manifests = index.Manifests
	case json.Unmarshal(text, &d.manifest) == nil && wasmformat.IsArtifact(d.manifest):
		f.wasm = true
	case json.Unmarshal(text, &config) != nil || config.OS == "unknown": // an attestation's
	case wasmformat.IsImage(config):
		f.wasm = true
	case config.RootFS.DiffIDs != nil:
		f.containers = true
	}
	d.platform = config.Platform
	f.documents[name] = d
}

func blobPath(d ocispec.Descriptor) string {
	return path.Join(ocispec.ImageBlobsDir, strings.Replace(d.Digest.String(), ":", "/", 1))
}

// A candidate is an image whose every blob is in the archive. top is the manifest too, or the index that lists it.
type candidate struct {
	top, manifest ocispec.Descriptor
	id            digest.Digest
	platform      ocispec.Platform
}

// candidates passes over what is listed but absent: Docker's containerd store lists every platform, and saves those that it has.
func (f archiveIndex) candidates(top, at ocispec.Descriptor) (all []candidate, err error) {
	d, found := f.documents[blobPath(at)]
	if found && at.Digest.Algorithm() == d.digest.Algorithm() && at.Digest != d.digest {
		return nil, fmt.Errorf("the content of %s does not have that digest: copy the archive again", at.Digest)
	}
	for _, child := range d.manifests {
		if child.Digest.Algorithm() != digest.Canonical {
			continue // unchecked, it could lead in a circle
		}
		more, err := f.candidates(top, child)
		all = append(all, more...)
		if err != nil {
			return nil, err
		}
	}
	config, found := f.documents[blobPath(d.manifest.Config)]
	partial := slices.ContainsFunc(d.manifest.Layers, func(l ocispec.Descriptor) bool { return !f.files[blobPath(l)] })
	if found && config.platform.OS != "unknown" && !partial {
		all = append(all, candidate{top, at, config.digest, config.platform})
	}
	return all, nil
}

// choose returns the image that suits this machine best.
func (f archiveIndex) choose(name string, tops []ocispec.Descriptor) (best candidate, err error) {
	var platforms []ocispec.Platform
	for _, top := range tops {
		all, err := f.candidates(top, top)
		if err != nil {
			return best, err
		}
		for _, image := range all {
			platforms = append(platforms, image.platform)
			if r := rank(image.platform); r >= 0 && (best.id == "" || r < rank(best.platform)) {
				best = image
			}
		}
	}
	switch {
	case platforms == nil:
		return best, fmt.Errorf("lacks parts of %s: pull it for linux/%s, and save it again", name, runtime.GOARCH)
	case best.id == "":
		return best, wrongPlatform(name, platforms)
	}
	return best, nil
}

// runnable lists, best first, the platforms that containerd runs on an architecture. Its own comes first on any other.
var runnable = map[string][]string{
	"amd64": {"amd64", "amd64/v1", "386"},
	"arm64": {"arm64", "arm64/v8", "arm/v8", "arm/v7", "arm", "arm/v6", "arm/v5"},
	"arm":   {"arm/v7", "arm", "arm/v6", "arm/v5"},
}

// rank is lower for a better platform, and negative for one that does not run here. An image need not name any.
func rank(p ocispec.Platform) int {
	order := append(slices.Clone(runnable[runtime.GOARCH]), runtime.GOARCH, "")
	if p.OS != "" && p.OS != "linux" {
		return -1
	}
	if i := slices.Index(order, path.Join(p.Architecture, p.Variant)); i >= 0 || p.Architecture != runtime.GOARCH {
		return i
	}
	return len(order) // a later variant, which the processor may well have
}

func wrongPlatform(name string, platforms []ocispec.Platform) error {
	var names []string
	for _, p := range platforms {
		names = append(names, path.Join(p.OS, p.Architecture, p.Variant))
	}
	return fmt.Errorf("has %s only for %s, and this machine is linux/%s: pull or build it with --platform linux/%[3]s, and save it again",
		name, strings.Join(names, ", "), runtime.GOARCH)
}
