package oci

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/lite/lite/pkg/oci/wasmformat"
)

// nameAnnotation holds an image's whole name, where OCI's own may hold just a tag.
const nameAnnotation = "io.containerd.image.name"

// Contents are the images of a file.
type Contents struct {
	// Names are those that the archive gives. Refs have those by digest too.
	Names   []string
	Refs    []Ref
	Entries []Entry
	// Wasm means that they are WebAssembly, and Bare that the file is a module itself.
	Wasm, Bare bool
}

// Entry is an image of an OCI archive, by its Manifest, or of the older form, by the paths of its files.
type Entry struct {
	Names    []string `json:"RepoTags"`
	Config   string
	Layers   []string
	Manifest ocispec.Descriptor `json:"-"`
}

// Ref is a name by which a pod can ask for an image.
type Ref struct {
	Name string `json:"name"`
	// Digest is the one that the image has in a registry. An archive of the older form does not say.
	Digest digest.Digest `json:"digest,omitempty"`
	// ID is the same for the same image, in an archive of either form.
	ID digest.Digest `json:"id"`
	// ReplacedBy is a later archive that gives this name to another image.
	ReplacedBy string `json:"replacedBy,omitempty"`
}

// Inspect reads an archive to its end, so it also tells whether it is whole. A bare module has its name even with an error.
func Inspect(file string) (c Contents, err error) {
	found := archiveIndex{documents: map[string]document{}, files: map[string]bool{}}
	if err := Read(file, func(stream io.Reader) error {
		buffered := bufio.NewReader(stream)
		start, _ := buffered.Peek(wasmformat.HeaderSize) // Check refuses a shorter one
		c.Bare = strings.HasPrefix(string(start), wasmformat.Magic) || strings.EqualFold(filepath.Ext(file), ".wasm")
		if !c.Bare {
			return found.read(tar.NewReader(buffered))
		}
		c.Wasm, c.Names = true, []string{"localhost/" + repositoryOf(file) + ":latest"}
		if _, err := reference.ParseDockerRef(c.Names[0]); err != nil {
			return errors.New("has a name that gives no image's: rename it, with letters from a to z or digits")
		}
		if err := wasmformat.Check(start); err != nil {
			return err
		}
		id, err := digest.FromReader(buffered)
		c.Refs = []Ref{{Name: c.Names[0], ID: id}}
		return err
	}); err != nil || c.Bare {
		return c, err
	}
	c.Wasm = found.wasm
	switch {
	case found.docker == nil && found.index.Manifests == nil:
		return c, errors.New("holds no image, as it has neither manifest.json nor index.json: use `docker save`, not `docker export`")
	case found.wasm && found.containers:
		return c, errors.New("holds both WebAssembly and container images: save each kind in an archive of its own")
	case found.index.Manifests != nil: // containerd, too, reads the older form only where there is no index
		err = c.addIndexed(found, "localhost/"+repositoryOf(file))
	default:
		err = c.addDocker(found)
	}
	c.Names = slices.Compact(slices.Sorted(slices.Values(c.Names)))
	if c.Names == nil && err == nil {
		return c, errors.New("gives its images no names: save them by name and tag, not by id")
	}
	return c, err
}

func (c *Contents) addDocker(found archiveIndex) error {
	for _, entry := range found.docker {
		config := found.documents[path.Clean(entry.Config)]
		names := entry.Names
		entry.Names = nil
		if len(names) == 0 {
			continue
		}
		if err := c.add(entry, names, config.digest); err != nil {
			return err
		}
		if !c.Wasm && rank(config.platform) < 0 {
			return wrongPlatform(names[0], []ocispec.Platform{config.platform})
		}
	}
	return nil
}

// addIndexed names the images that have only a tag after base. One name may stand there once for each platform.
func (c *Contents) addIndexed(found archiveIndex, base string) error {
	var names []string
	tops := map[string][]ocispec.Descriptor{}
	for _, image := range found.index.Manifests {
		name := image.Annotations[nameAnnotation]
		if tag := image.Annotations[ocispec.AnnotationRefName]; name == "" && strings.ContainsAny(tag, "/:@") {
			name = tag
		} else if name == "" && tag != "" {
			name = base + ":" + tag
		}
		if name != "" && tops[name] == nil {
			names = append(names, name)
		}
		tops[name] = append(tops[name], image)
	}
	for _, name := range names {
		top := tops[name][0]
		image := candidate{top: top, manifest: top, id: top.Digest}
		var err error
		if !c.Wasm { // its store makes the choice
			image, err = found.choose(name, tops[name])
		}
		if err == nil {
			err = c.add(Entry{Manifest: image.manifest}, []string{name}, image.id, image.top.Digest, image.manifest.Digest)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// add gives an image each name as the kubelet would ask for it: by its tag, and by each digest.
func (c *Contents) add(entry Entry, names []string, id digest.Digest, digests ...digest.Digest) error {
	for _, name := range names {
		parsed, err := reference.ParseNormalizedNamed(name)
		if err != nil {
			return fmt.Errorf("names an image %q, which no pod could ask for (%w): tag it again", name, err)
		}
		parsed = reference.TagNameOnly(parsed)
		known := slices.Clone(digests)
		if pinned, ok := parsed.(reference.Digested); ok {
			known = slices.Insert(known, 0, pinned.Digest())
		}
		var refs []Ref
		for _, d := range known {
			if d.Validate() == nil {
				refs = append(refs, Ref{Name: parsed.Name() + "@" + d.String(), Digest: d, ID: id})
			}
		}
		if tagged, ok := parsed.(reference.Tagged); ok {
			refs = slices.Insert(refs, 0, Ref{Name: parsed.Name() + ":" + tagged.Tag(), Digest: append(known, "")[0], ID: id})
		}
		c.Names = append(c.Names, refs[0].Name)
		for _, ref := range refs {
			if !slices.ContainsFunc(c.Refs, func(r Ref) bool { return r.Name == ref.Name }) {
				c.Refs, entry.Names = append(c.Refs, ref), append(entry.Names, ref.Name)
			}
		}
	}
	c.Entries = append(c.Entries, entry)
	return nil
}

// Only leaves out the names that are not wanted, and the images that then have none.
func (c Contents) Only(wanted []string) Contents {
	unwanted := func(name string) bool { return !slices.Contains(wanted, name) }
	c.Names, c.Entries = slices.DeleteFunc(slices.Clone(c.Names), unwanted), slices.Clone(c.Entries)
	c.Refs = slices.DeleteFunc(slices.Clone(c.Refs), func(r Ref) bool { return unwanted(r.Name) })
	for i, entry := range c.Entries {
		c.Entries[i].Names = slices.DeleteFunc(slices.Clone(entry.Names), unwanted)
	}
	c.Entries = slices.DeleteFunc(c.Entries, func(e Entry) bool { return len(e.Names) == 0 })
	return c
}

var (
	extensions = regexp.MustCompile(`(\.(wasm|oci|tar|tgz|gz|bz2|xz|zst))+$`)
	separators = regexp.MustCompile(`[^a-z0-9]+`)
)

func repositoryOf(file string) string {
	stem := extensions.ReplaceAllString(strings.ToLower(filepath.Base(file)), "")
	return strings.Trim(separators.ReplaceAllString(stem, "-"), "-")
}
