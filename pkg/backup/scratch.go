package backup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/memory"
)

// sharedMemory is the last resort of a device whose only disk is full.
const sharedMemory = "/dev/shm"

// scratchDirs are the places for a copy of the database, best first.
func (s Setup) scratchDirs(dir datadir.Dir) []string {
	places := []string{string(dir), s.Dir(dir), os.TempDir()}
	return append(slices.DeleteFunc(places, func(place string) bool { return s.encryptsIn(place, dir) }), sharedMemory)
}

// scratchName is fixed, so that the next backup clears what a crash left.
func scratchName(dir datadir.Dir) string { return ".snapshot-" + clusterID(dir) + ".tmp" }

// makeScratch makes a private directory in the first place that has room.
func makeScratch(places []string, name string, bytes int64) (string, error) {
	var failures []string
	for _, place := range places {
		scratch := filepath.Join(place, name)
		_ = os.RemoveAll(scratch) // If it stays, making it fails below.
		err := needSpace(place, bytes)
		if limit := memory.Available(os.DirFS("/")) / 4; err == nil && place == sharedMemory && bytes > limit {
			err = fmt.Errorf("%s: it would take over a quarter of the memory", place)
		}
		if err == nil {
			err = os.Mkdir(scratch, 0o700)
		}
		if err == nil {
			return scratch, nil
		}
		if !errors.Is(err, os.ErrNotExist) && !slices.Contains(failures, err.Error()) {
			failures = append(failures, err.Error())
		}
	}
	return "", fmt.Errorf("%w for a copy of the database (%s): stop lite, and give --output a file on a disk with room",
		errNoSpace, strings.Join(failures, "; "))
}
