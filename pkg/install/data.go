package install

import (
	"os"
	"path/filepath"

	"github.com/lite/lite/pkg/datadir"
)

func hasData(dir string) bool { return exists(filepath.Join(dir, datadir.FormatName)) }

// purgeData deletes lite's entries of a data directory, and the directory
// unless it is a mount point. It returns what is left, and why.
func purgeData(dir string) (left []string, err error) {
	if !exists(dir) {
		return nil, nil
	}
	top, err := openTree(dir)
	if err != nil {
		return nil, err
	}
	defer top.close()
	used := hasData(dir)
	// The format goes last, so that an interrupted purge can be repeated.
	if err := top.remove(func(name string) bool { return used && datadir.IsOwn(name) && name != datadir.FormatName }); err != nil {
		return nil, err
	}
	if err := top.remove(func(name string) bool { return name == datadir.FormatName }); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); name != "lost+found" && (!used || !datadir.IsOwn(name)) {
			top.leave(name, "which lite did not write")
		}
	}
	removeIfEmpty(dir)
	return *top.left, err
}
