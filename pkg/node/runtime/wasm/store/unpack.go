//go:build linux

package store

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/lite/lite/pkg/oci"
	"github.com/lite/lite/pkg/oci/wasmformat"
)

const (
	maxJSON = 4 << 20
	// artifactModule is the path of a module that came with no file name.
	artifactModule = "/module.wasm"
)

// source opens a manifest or a blob of a registry or an archive. Both vouch for its digest: go-containerregistry
// fails a wrong blob at its end, and an archive's files are looked up by the digests that they have.
type source func(ctx context.Context, d ocispec.Descriptor) (io.ReadCloser, error)

// read goes on to the blob's end after use.
func (open source) read(ctx context.Context, d ocispec.Descriptor, use func(io.Reader) error) error {
	if err := d.Digest.Validate(); err != nil {
		return fmt.Errorf("%q: %w", d.Digest, err)
	}
	blob, err := open(ctx, d)
	if err != nil {
		return err
	}
	defer func() { _ = blob.Close() }()
	if err := use(blob); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, blob)
	return err
}

func decode[T any](ctx context.Context, from source, d ocispec.Descriptor) (document T, err error) {
	err = from.read(ctx, d, func(r io.Reader) error { return json.NewDecoder(io.LimitReader(r, maxJSON)).Decode(&document) })
	return document, err
}

// manifestOf follows indexes down to the manifest for WebAssembly.
func manifestOf(ctx context.Context, from source, d ocispec.Descriptor) (ocispec.Manifest, error) {
	type either struct {
		ocispec.Manifest
		Manifests []ocispec.Descriptor `json:"manifests"`
	}
	document, err := decode[either](ctx, from, d)
	if err != nil || document.Manifests == nil {
		return document.Manifest, err
	}
	var platforms []string
	candidates := slices.DeleteFunc(document.Manifests, func(d ocispec.Descriptor) bool {
		return d.Platform != nil && d.Platform.OS == "unknown"
	}) // attestations
	// Where there is a choice, a component comes last, so that such an image keeps running as the module that it was.
	for _, anyOS := range []bool{false, true} {
		for _, c := range candidates {
			if c.Platform == nil || len(candidates) == 1 || wasmformat.IsPlatform(*c.Platform) && (anyOS || c.Platform.OS != "wasip2") {
				return manifestOf(ctx, from, c)
			}
		}
	}
	for _, c := range candidates {
		platforms = append(platforms, c.Platform.OS+"/"+c.Platform.Architecture)
	}
	return ocispec.Manifest{}, notWasm(strings.Join(platforms, ", "))
}

func notWasm(platform string) error {
	return fmt.Errorf("the image is not WebAssembly, but for %s: build it for wasip1/wasm, or take runtimeClassName out of the pod",
		platform)
}

// add unpacks the image of a manifest, unless the store has it.
func (s *Store) add(ctx context.Context, from source, manifest ocispec.Manifest, names []string) (Image, error) {
	if wasmformat.IsSpin(manifest) {
		return Image{}, fmt.Errorf("the image %w", wasmformat.ErrSpin)
	}
	identity := manifest.Config.Digest.String()
	for _, layer := range manifest.Layers {
		identity += " " + layer.Digest.String()
	}
	id := IDPrefix + digest.FromString(identity).Encoded()
	if image, found := s.Get(id); found {
		return image, s.commit(image, "", names)
	}
	config, err := decode[ocispec.Image](ctx, from, manifest.Config)
	// An artifact's configuration may be anything, or empty.
	if artifact := wasmformat.IsArtifact(manifest); err != nil && !artifact {
		return Image{}, err
	} else if !artifact && !wasmformat.IsImage(config) {
		return Image{}, notWasm(config.OS + "/" + config.Architecture)
	}
	temp, err := os.MkdirTemp(s.dir, "unpack-")
	if err != nil {
		return Image{}, err
	}
	defer func() { _ = os.RemoveAll(temp) }()
	if err := unpack(ctx, from, manifest, &config, filepath.Join(temp, "root")); err != nil {
		return Image{}, err
	}
	image := Image{ID: id, Config: config.Config}
	image.Size, image.Inodes, err = settle(temp)
	if err != nil {
		return image, err
	}
	return image, s.commit(image, temp, names)
}

func unpack(ctx context.Context, from source, manifest ocispec.Manifest, config *ocispec.Image, dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	for i, layer := range manifest.Layers {
		if err := from.read(ctx, layer, func(blob io.Reader) error {
			switch title := layer.Annotations[ocispec.AnnotationTitle]; {
			case wasmformat.IsModuleLayer(layer.MediaType):
				if command := slices.Concat(config.Config.Entrypoint, config.Config.Cmd); len(command) == 0 {
					config.Config.Entrypoint = []string{artifactModule}
				}
				return writeFile(root, inside(slices.Concat(config.Config.Entrypoint, config.Config.Cmd)[0]), blob)
			case !strings.Contains(layer.MediaType, ".tar") && title != "":
				return writeFile(root, inside(title), blob)
			}
			return oci.Decompress(blob, func(files io.Reader) error {
				// docker save has no other digest for a layer.
				if ids := config.RootFS.DiffIDs; len(ids) == len(manifest.Layers) && ids[i].Validate() == nil {
					return applyVerified(root, files, ids[i])
				}
				return applyLayer(root, files)
			})
		}); err != nil {
			return fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return nil
}

func inside(name string) string { return path.Join(".", path.Clean("/"+name)) }

func applyVerified(root *os.Root, layer io.Reader, want digest.Digest) error {
	verifier := want.Verifier()
	if err := applyLayer(root, io.TeeReader(layer, verifier)); err != nil {
		return err
	}
	if _, err := io.Copy(verifier, layer); err != nil {
		return err
	}
	if !verifier.Verified() {
		return fmt.Errorf("the content of %s does not have that digest", want)
	}
	return nil
}

// applyLayer leaves out owners and modes: the module's user may read everything, and change nothing.
// It is not go-containerregistry's mutate.Extract, which goes from the top layer down: that misplaces a file below
// an earlier layer's link, loses one that follows its own layer's whiteout, and passes over a link that escapes.
func applyLayer(root *os.Root, layer io.Reader) error {
	const whiteout, opaque = ".wh.", ".wh..wh..opq"
	added := map[string]bool{".": true}
	for entries := tar.NewReader(layer); ; {
		header, err := entries.Next()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		name := inside(header.Name)
		dir, base := path.Dir(name), path.Base(name)
		for above := name; above != "."; above = path.Dir(above) {
			added[above] = true
		}
		switch {
		case name == ".":
		case base == opaque:
			err = hideEarlier(root, dir, added)
		case strings.HasPrefix(base, whiteout):
			err = hideEarlier(root, path.Join(dir, strings.TrimPrefix(base, whiteout)), added)
		case header.Typeflag == tar.TypeDir:
			if info, missing := root.Lstat(name); missing != nil || !info.IsDir() {
				err = errors.Join(makeWay(root, name), root.Mkdir(name, 0o755))
			}
		case header.Typeflag == tar.TypeReg:
			err = writeFile(root, name, entries)
		case header.Typeflag == tar.TypeSymlink:
			err = errors.Join(makeWay(root, name), root.Symlink(header.Linkname, name))
		case header.Typeflag == tar.TypeLink:
			err = errors.Join(makeWay(root, name), root.Link(inside(header.Linkname), name))
		}
		if err != nil {
			return err
		}
	}
}

// hideEarlier removes what earlier layers have put at a path and below it. A whiteout never hides its own layer's files,
// wherever it stands among them.
func hideEarlier(root *os.Root, name string, added map[string]bool) (err error) {
	if !added[name] {
		return root.RemoveAll(name)
	}
	if info, missing := root.Lstat(name); missing != nil || !info.IsDir() {
		return nil
	}
	entries, err := fs.ReadDir(root.FS(), name)
	for _, entry := range entries {
		err = errors.Join(err, hideEarlier(root, path.Join(name, entry.Name()), added))
	}
	return err
}

func makeWay(root *os.Root, name string) error {
	return errors.Join(root.MkdirAll(path.Dir(name), 0o755), root.RemoveAll(name))
}

func writeFile(root *os.Root, name string, content io.Reader) error {
	if err := makeWay(root, name); err != nil {
		return err
	}
	file, err := root.Create(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// settle makes a tree durable, and readable whatever the umask was, and measures it.
func settle(dir string) (size, inodes uint64, err error) {
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		inodes++
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		mode := fs.FileMode(0o755)
		if info, err := file.Stat(); err == nil && !info.IsDir() {
			size, mode = size+uint64(info.Size()), 0o644
		}
		return errors.Join(file.Chmod(mode), file.Sync(), file.Close())
	})
	return size, inodes, err
}
