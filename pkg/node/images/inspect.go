package images

import (
	"archive/tar"
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/lite/lite/pkg/node/wasm/format"
)

const (
	// nameAnnotation holds an image's whole name, where OCI's own may hold just a tag.
	nameAnnotation = "io.containerd.image.name"
	maxIndexBytes  = 4 << 20
)

// Contents are the images of a file.
type Contents struct {
	Names   []string
	Entries []Entry
	// Wasm means that they are WebAssembly, and Bare that the file is a module itself.
	Wasm, Bare bool
	// base is the name for images that have only a tag, if there are such.
	base string
}

// Entry is an image of an OCI archive, by its Manifest, or of the older form, by the paths of its files.
type Entry struct {
	Names    []string `json:"RepoTags"`
	Config   string
	Layers   []string
	Manifest oci.Descriptor `json:"-"`
}

// Inspect reads an archive to its end, so it also tells whether it is whole. A bare module has its name even with an error.
func Inspect(file string) (c Contents, err error) {
	var found findings
	if err := Read(file, func(stream io.Reader) error {
		buffered := bufio.NewReader(stream)
		start, _ := buffered.Peek(format.HeaderSize) // Check refuses a shorter one
		if c.Bare = strings.HasPrefix(string(start), format.Magic) || strings.EqualFold(filepath.Ext(file), ".wasm"); !c.Bare {
			return found.read(tar.NewReader(buffered))
		}
		c.Wasm, c.Names = true, []string{"localhost/" + repositoryOf(file) + ":latest"}
		if _, err := reference.ParseDockerRef(c.Names[0]); err != nil {
			return errors.New("has a name that gives no image's: rename it, with letters from a to z or digits")
		}
		return format.Check(start)
	}); err != nil || c.Bare {
		return c, err
	}
	switch c.Wasm, c.Entries = found.wasm, found.docker; {
	case found.docker == nil && found.index.Manifests == nil:
		return c, errors.New("holds no image, as it has neither manifest.json nor index.json: use `docker save`, not `docker export`")
	case found.wasm && found.containers:
		return c, errors.New("holds both WebAssembly and container images: save each kind in an archive of its own")
	case found.index.Manifests != nil: // containerd, too, reads the older form only where there is no index
		c.Entries = nil
	}
	for _, image := range found.index.Manifests {
		name := image.Annotations[nameAnnotation]
		if tag := image.Annotations[oci.AnnotationRefName]; name == "" && strings.ContainsAny(tag, "/:@") {
			name = tag
		} else if name == "" && tag != "" {
			c.base = "localhost/" + repositoryOf(file)
			name = c.base + ":" + tag
		}
		if name != "" {
			c.Entries = append(c.Entries, Entry{Names: []string{name}, Manifest: image})
		}
	}
	var names []string
	for _, entry := range c.Entries {
		for i, name := range entry.Names {
			full, err := reference.ParseDockerRef(name)
			if err != nil {
				return c, fmt.Errorf("names an image %q, which no pod could ask for (%w): tag it again", name, err)
			}
			entry.Names[i], names = full.String(), append(names, full.String())
		}
	}
	if c.Names = slices.Compact(slices.Sorted(slices.Values(names))); c.Names == nil {
		return c, errors.New("gives its images no names: save them by name and tag, not by id")
	}
	return c, nil
}

// findings are what the JSON files of an archive say.
type findings struct {
	docker           []Entry
	index            oci.Index
	wasm, containers bool
}

func (f *findings) read(entries *tar.Reader) error {
	for {
		header, err := entries.Next()
		if err == io.EOF {
			return nil
		}
		if err == nil {
			switch decoder := json.NewDecoder(io.LimitReader(entries, maxIndexBytes)); path.Clean(header.Name) {
			case "manifest.json":
				err = decoder.Decode(&f.docker)
			case oci.ImageIndexFile:
				err = decoder.Decode(&f.index)
			default:
				f.sniff(decoder)
			}
		}
		if err != nil {
			return unreadable(err)
		}
	}
}

// sniff notes the kind of image, if a file is a manifest or a configuration.
func (f *findings) sniff(decoder *json.Decoder) {
	var text json.RawMessage
	var manifest oci.Manifest
	var config oci.Image
	switch {
	case decoder.Decode(&text) != nil:
	case json.Unmarshal(text, &manifest) == nil && format.IsArtifact(manifest):
		f.wasm = true
	case json.Unmarshal(text, &config) != nil || config.OS == "unknown": // an attestation's
	case format.IsImage(config):
		f.wasm = true
	case config.RootFS.DiffIDs != nil:
		f.containers = true
	}
}

var (
	extensions = regexp.MustCompile(`(\.(wasm|oci|tar|tgz|gz|bz2|xz|zst))+$`)
	separators = regexp.MustCompile(`[^a-z0-9]+`)
)

func repositoryOf(file string) string {
	stem := extensions.ReplaceAllString(strings.ToLower(filepath.Base(file)), "")
	return strings.Trim(separators.ReplaceAllString(stem, "-"), "-")
}
