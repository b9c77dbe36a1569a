package storage

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lite/lite/pkg/atomicfile"
)

const (
	// trashName is a folder in each storage directory, so that moving data there takes no room and no time.
	trashName      = ".trash"
	metadataSuffix = ".json"
	// erasingPrefix keeps a directory that is half erased from being restored.
	erasingPrefix = "."
)

// trashed is the data of a volume that was deleted.
type trashed struct {
	dir directory
	trashMetadata
	// added is zero for what was there at the start.
	added time.Time
	// used is zero until it has been measured.
	used int64
}

// trashMetadata is kept beside the directory. One that is lost leaves the data for a whole new period.
type trashMetadata struct {
	Volume string `json:"volume"`
	// Owner is the volume's AnnotationOwner.
	Owner   string    `json:"owner,omitempty"`
	Deleted time.Time `json:"deleted"`
	// Serial orders the trash, and Age counts how long lite has run since. The clock may be set at any time.
	Serial int64         `json:"serial"`
	Age    time.Duration `json:"ageNanoseconds"`
}

// trash is that of the storage directories, the newest first.
type trash []*trashed

func readTrash(roots []string) (all trash) {
	for _, root := range roots {
		for _, dir := range directoriesIn(filepath.Join(root, trashName), "") {
			if t := (&trashed{dir: dir}); !strings.HasPrefix(dir.id(), erasingPrefix) {
				data, _ := os.ReadFile(string(dir) + metadataSuffix)
				_ = json.Unmarshal(data, &t.trashMetadata)
				all = append(all, t)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b *trashed) int { return cmp.Compare(b.Serial, a.Serial) })
	return all
}

func (t *trashed) save() error {
	return atomicfile.WriteJSON(string(t.dir)+metadataSuffix, t.trashMetadata)
}

func shortID() string { return strings.ToLower(rand.Text()[:8]) }

// add moves a directory into the trash.
func (all *trash) add(dir directory, claim, owner string) (*trashed, error) {
	folder := filepath.Join(dir.root(), trashName)
	t := &trashed{dir: directoryIn(folder, shortID(), claim), added: time.Now()}
	t.trashMetadata = trashMetadata{Volume: dir.id(), Owner: owner, Deleted: t.added.UTC()}
	if len(*all) > 0 {
		t.Serial = (*all)[0].Serial
	}
	t.Serial++
	if err := atomicfile.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	// On a full disk, the data is safer in the trash with no metadata file than with a claim that waits for it.
	_ = t.save()
	if err := dir.moveTo(t.dir); err != nil && !dir.missing() {
		_ = os.Remove(string(t.dir) + metadataSuffix)
		return nil, err
	}
	*all = slices.Insert(*all, 0, t)
	return t, nil
}

// take moves an entry out, to a directory that does not exist.
func (all *trash) take(t *trashed, target directory) error {
	err := t.dir.moveTo(target)
	if t.dir.missing() {
		*all = slices.DeleteFunc(*all, func(other *trashed) bool { return other == t })
		_ = os.Remove(string(t.dir) + metadataSuffix) // a metadata file with no directory means nothing
	}
	return err
}

// markForErase takes an entry out for eraseMarked.
func (all *trash) markForErase(t *trashed) error {
	return all.take(t, directoryIn(filepath.Dir(string(t.dir)), erasingPrefix+t.dir.id(), t.dir.claim()))
}

// newest returns nil if none matches.
func (all trash) newest(match func(*trashed) bool) *trashed {
	if i := slices.IndexFunc(all, match); i >= 0 {
		return all[i]
	}
	return nil
}

// eraseMarked erases what is marked, which can take long.
func eraseMarked(roots []string) (err error) {
	for _, root := range roots {
		for _, dir := range directoriesIn(filepath.Join(root, trashName), erasingPrefix) {
			err = errors.Join(err, os.RemoveAll(string(dir)))
		}
	}
	return err
}
