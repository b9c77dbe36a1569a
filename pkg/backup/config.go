package backup

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore/sqlite"
)

// restoredConfigDir, in the data directory, has the archive's copies after a restore.
const restoredConfigDir = "backup-config"

// configName is the member that holds Header.Config[i].
func configName(i int, file string) string {
	return path.Join(configDir, strconv.Itoa(i+1), filepath.Base(file))
}

// ConfigFile is one of an archive's that this machine does not have, or has otherwise.
type ConfigFile struct {
	Input
	content []byte
}

// isBlank reports whether this machine can be the replacement of the one that took the backup.
func isBlank(dir datadir.Dir, h Header) bool {
	_, owned := dir.OtherOwner()
	return dir == h.DataDir && !owned && !sqlite.Exists(StoreOptions(dir)) && dir.SharedWith() == ""
}

// changedConfig has a file placed only on a blank machine. Anywhere else, the configuration in force stays.
func changedConfig(dir datadir.Dir, h Header, contents map[string][]byte) (files []ConfigFile) {
	blank := isBlank(dir, h)
	for i, file := range h.Config {
		content, archived := contents[configName(i, file)]
		if !archived || !filepath.IsAbs(file) || holds(file, sha256.Sum256(content)) {
			continue
		}
		_, err := os.Lstat(file)
		missing := errors.Is(err, fs.ErrNotExist)
		files = append(files, ConfigFile{content: content, Input: Input{
			Path: file, Copy: dir.Join(restoredConfigDir, strconv.Itoa(i+1), filepath.Base(file)),
			Missing: missing, Placed: missing && blank,
		}})
	}
	return files
}

// PlaceConfig writes the files that are marked Placed.
func (p Preview) PlaceConfig() error {
	for _, file := range p.Config {
		if !file.Placed {
			continue
		}
		if err := atomicfile.MkdirAll(filepath.Dir(file.Path), 0o755); err != nil {
			return err
		}
		if err := WriteFile(file.Path, copyOf(bytes.NewReader(file.content))); err != nil {
			return err
		}
	}
	return nil
}
