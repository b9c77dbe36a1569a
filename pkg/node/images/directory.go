package images

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/oci"
)

// State says how far an archive has got.
type State string

// The states.
const (
	Waiting  State = "waiting"
	Imported State = "imported"
	Failed   State = "failed"
)

// Archive is one file of the images directory. `lite images list -o json`
// prints it, so fields are only ever added.
type Archive struct {
	File      string `json:"file"`
	SizeBytes int64  `json:"sizeBytes"`
	// Modified is in nanoseconds since 1970.
	Modified int64    `json:"modified"`
	State    State    `json:"state"`
	Images   []string `json:"images,omitempty"`
	// Error also says what an archive is waiting for, if not just for its turn.
	Error string `json:"error,omitempty"`
	Wasm  bool   `json:"wasm,omitempty"`
	// Refs has each of Images, and the names by digest.
	Refs []oci.Ref `json:"refs,omitempty"`
	// Sequence is higher for an archive that came later, whatever the clock said.
	Sequence int `json:"sequence,omitempty"`
}

// gives reports whether the archive has an image of this name.
func (a Archive) gives(name string) bool {
	return slices.Contains(a.Images, name) || slices.ContainsFunc(a.Refs, func(r oci.Ref) bool { return r.Name == name })
}

// inUse lists the names that no later archive has taken.
func (a Archive) inUse() (names []string) {
	for _, ref := range a.Refs {
		if ref.ReplacedBy == "" {
			names = append(names, ref.Name)
		}
	}
	return names
}

// markReplaced notes which of its names the later archives, latest first, give to other images. It reports whether any has come back.
func (a *Archive) markReplaced(later []*Archive) (regained bool) {
	a.Refs = slices.Clone(a.Refs)
	for i, ref := range a.Refs {
		a.Refs[i].ReplacedBy = ""
		for _, other := range later {
			j := slices.IndexFunc(other.Refs, func(r oci.Ref) bool { return r.Name == ref.Name })
			if j >= 0 && other.Wasm == a.Wasm && other.State == Imported {
				if other.Refs[j].ID != ref.ID {
					a.Refs[i].ReplacedBy = other.File
				}
				break
			}
		}
		regained = regained || ref.ReplacedBy != "" && a.Refs[i].ReplacedBy == ""
	}
	return regained
}

// Clashes says which names two archives give to different images.
func Clashes(archives []Archive) (clashes []string) {
	for _, a := range archives {
		for _, ref := range a.Refs {
			if ref.ReplacedBy != "" && a.isPulled() && filepath.IsLocal(ref.ReplacedBy) {
				clashes = append(clashes, fmt.Sprintf("%s overrides a bundle's image %s, until you remove it", ref.ReplacedBy, ref.Name))
			} else if ref.ReplacedBy != "" {
				clashes = append(clashes,
					fmt.Sprintf("%s and %s give the name %s to different images, and pods get that of %[2]s, which came later: "+
						"remove the one that you do not want", a.File, ref.ReplacedBy, ref.Name))
			}
		}
	}
	return clashes
}

// latestFirst numbers the archives that are new. Those that have come together go by their dates.
func latestFirst(archives []Archive) (order []*Archive) {
	last := 0
	for i := range archives {
		order, last = append(order, &archives[i]), max(last, archives[i].Sequence)
	}
	slices.SortStableFunc(order, func(a, b *Archive) int { return cmp.Compare(a.Modified, b.Modified) })
	for _, a := range order {
		if a.Sequence == 0 {
			last++
			a.Sequence = last
		}
	}
	slices.SortFunc(order, func(a, b *Archive) int {
		// What a person has put on the device wins over what it has pulled.
		if a.isPulled() && !b.isPulled() {
			return 1
		} else if b.isPulled() && !a.isPulled() {
			return -1
		}
		return b.Sequence - a.Sequence
	})
	return order
}

// ignored matches hidden files, unfinished downloads, and what comes along with an archive.
var ignored = regexp.MustCompile(`(?i)^[.#]|~$|\.(tmp|part|partial|crdownload|md|txt|sha256|sha256sum|sig|asc)$|^(readme|sha256sums)$`)

func recordFile(dir datadir.Dir) string { return filepath.Join(dir.Node(), "images.json") }

// readRecord returns nothing for one that is lost, which only costs importing again.
func readRecord(dir datadir.Dir) (record []Archive) {
	if text, err := os.ReadFile(recordFile(dir)); err != nil || json.Unmarshal(text, &record) != nil {
		return nil
	}
	return record
}

// Given is an image that the last pass has imported.
type Given struct {
	ID string
	// Unpacked is when it came in a bundle, and zero for any other.
	Unpacked time.Time
}

// Imports maps names to their images.
func Imports(dir datadir.Dir) map[string]Given {
	all := map[string]Given{}
	for _, a := range readRecord(dir) {
		for _, ref := range a.Refs {
			given := Given{ID: ref.ID.String()}
			if a.isPulled() {
				given.Unpacked = time.Unix(0, a.Modified)
			}
			if a.State == Imported && ref.ReplacedBy == "" {
				all[ref.Name] = given
			}
		}
	}
	return all
}

// pulledModules lists the .wasm files of the bundles that are applied, relative to the images directory.
func pulledModules(dir datadir.Dir) (files []string) {
	entries, _ := os.ReadDir(dir.Sources()) // most have none
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink || ignored.MatchString(entry.Name()) {
			continue
		}
		for _, module := range oci.Modules(filepath.Join(dir.Sources(), entry.Name())) {
			files = append(files, filepath.Join("..", filepath.Base(dir.Sources()), entry.Name(), module))
		}
	}
	return files
}

func (a Archive) isPulled() bool { return !filepath.IsLocal(a.File) }

// List describes the archives of a data directory, with what a server last made of each.
func List(dir datadir.Dir) ([]Archive, error) {
	entries, err := os.ReadDir(dir.Images())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	record := readRecord(dir)
	var files []string
	for _, entry := range entries {
		if !ignored.MatchString(entry.Name()) {
			files = append(files, entry.Name())
		}
	}
	archives := []Archive{}
	for _, file := range append(files, pulledModules(dir)...) {
		a := Archive{File: file, State: Waiting}
		if info, err := os.Stat(filepath.Join(dir.Images(), a.File)); err != nil {
			a.State, a.Error = Failed, err.Error()
		} else if !info.Mode().IsRegular() {
			continue
		} else {
			a.SizeBytes, a.Modified = info.Size(), info.ModTime().UnixNano()
		}
		if i := slices.IndexFunc(record, func(r Archive) bool {
			return r.File == a.File && r.SizeBytes == a.SizeBytes && r.Modified == a.Modified
		}); i >= 0 {
			a = record[i]
		}
		archives = append(archives, a)
	}
	return archives, nil
}

// Add copies an archive into the images directory, in place of any of its name.
func Add(dir datadir.Dir, source io.Reader, name string) error {
	if ignored.MatchString(name) {
		return fmt.Errorf("lite passes over files with a name like %s: rename it", name)
	}
	if err := atomicfile.MkdirAll(dir.Images(), 0o700); err != nil {
		return err
	}
	// Two imports of one name may run at once, so the temporary name is not the fixed one.
	temp, err := os.CreateTemp(dir.Images(), ".import-*.tmp")
	if err != nil {
		return err
	}
	return atomicfile.Commit(temp, filepath.Join(dir.Images(), name), source, 0o600)
}
