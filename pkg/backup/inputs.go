package backup

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/source"
)

// inputsDir is inside a directory that every lite knows, so an older one can restore the archive too.
const inputsDir = otherManifestsDir + "/inputs"

var kustomizeInputs source.Inputs

// inputName is the member that holds Header.Inputs[i].
func inputName(i int, file string) string {
	return path.Join(inputsDir, strconv.Itoa(i+1), filepath.Base(file))
}

// addInputs adds what kustomizations and chart folders read besides the members so far: hidden files, and files elsewhere.
func (c *collector) addInputs(dir datadir.Dir) {
	held := map[string]bool{}
	for _, m := range c.members {
		held[m.name] = true
	}
	add := func(name, file string) {
		if !held[name] {
			held[name] = true
			c.add(name, file)
		}
	}
	for _, m := range slices.Clone(c.members) {
		if path.Base(m.name) == chart.Metadata {
			root := filepath.Dir(m.path)
			files, _, _ := chart.List(root) // the walk has reported what cannot be read
			for _, file := range files {
				if rel := strings.TrimPrefix(file, root); strings.Contains(rel, "/.") {
					add(path.Join(path.Dir(m.name), rel), file)
				}
			}
		}
		if !source.IsKustomization(m.name) || strings.HasPrefix(m.name, pkiDir+"/") {
			continue
		}
		files, whole := kustomizeInputs.Of(m.path)
		if !whole {
			c.skipped = append(c.skipped, m.path+" does not build, so files that it names may be missing: see `lite manifests check`")
		}
		for _, file := range files {
			name, place := locateInput(dir, m, file)
			if name == "" {
				if !slices.Contains(c.inputs, place) {
					c.inputs = append(c.inputs, place)
				}
				name = inputName(slices.Index(c.inputs, place), place)
			}
			add(name, file)
		}
	}
}

// locateInput says where a kustomization looks for a file after a restore, which
// turns links into copies: at a member's name, or else at a place for Header.Inputs.
func locateInput(dir datadir.Dir, kustomization member, file string) (name, place string) {
	rel, _ := filepath.Rel(hostfs.Resolve(filepath.Dir(kustomization.path)), file) // Both are absolute.
	name = path.Join(path.Dir(kustomization.name), rel)
	root := manifestsDir
	if parts := strings.Split(kustomization.name, "/"); parts[0] == otherManifestsDir {
		root = path.Join(parts[:2]...)
	}
	switch {
	case hostfs.Within(name, root):
		return name, ""
	case root == manifestsDir && isLocal(name) &&
		hostfs.Resolve(dir.Manifests()) == filepath.Join(hostfs.Resolve(string(dir)), manifestsDir):
		return "", name
	}
	return "", file
}

// Input is a file outside the manifests directories that a kustomization reads,
// and that is not as the backup has it.
type Input struct {
	// Path is where it belongs, and Copy is where a restore leaves it.
	Path, Copy string
	Missing    bool
	// Placed means that a restore puts it at Path itself. It does so only inside
	// the data directory, away from lite's own files, and over no other.
	Placed bool
}

type digest = [sha256.Size]byte

func changedInputs(dir datadir.Dir, h Header, sums map[string]digest) (inputs []Input) {
	for i, place := range h.Inputs {
		sum, archived := sums[inputName(i, place)]
		in := Input{Path: place, Copy: dir.Join(inputName(i, place))}
		if !filepath.IsAbs(place) {
			in.Path = dir.Join(place)
		}
		if !archived || holds(in.Path, sum) {
			continue
		}
		_, err := os.Lstat(in.Path)
		in.Missing = errors.Is(err, fs.ErrNotExist)
		in.Placed = in.Missing && placeable(place)
		inputs = append(inputs, in)
	}
	return inputs
}

func placeable(place string) bool {
	top, _, _ := strings.Cut(place, "/")
	return isLocal(place) && !datadir.IsOwn(top)
}

func holds(file string, sum digest) bool {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return false
	}
	data, err := os.ReadFile(file)
	return err == nil && sha256.Sum256(data) == sum
}

// placeInputs follows no link out of the data directory.
func placeInputs(dir datadir.Dir, places []string) error {
	root, err := os.OpenRoot(string(dir))
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	for i, place := range places {
		if _, err := root.Lstat(place); !placeable(place) || !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		data, err := root.ReadFile(inputName(i, place))
		if errors.Is(err, fs.ErrNotExist) {
			continue // The backup could not read it.
		}
		if err == nil {
			err = root.MkdirAll(path.Dir(place), 0o700)
		}
		if err == nil {
			err = WriteFile(dir.Join(place), copyOf(bytes.NewReader(data)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
