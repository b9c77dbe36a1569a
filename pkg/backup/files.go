package backup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/lite/lite/pkg/ioerr"
)

// maxFileBytes is far more than any manifest or key. It keeps a stray disk image
// in a manifests directory out of every backup.
const maxFileBytes = 32 << 20

// member is a file that goes into an archive.
type member struct {
	name, path string
	size       int64
}

// collector lists the files of directories. It follows links, since an archive
// must stand alone, and leaves out hidden entries such as .git.
type collector struct {
	members []member
	skipped []string
	inputs  []string // for the header
	// failure is a fault of the machine, which must not pass for one of a file.
	failure error
	// excluded are directories not to enter: those being walked, and lite's own.
	excluded []fs.FileInfo
}

func (c *collector) exclude(dir string) {
	if info, err := os.Stat(dir); err == nil {
		c.excluded = append(c.excluded, info)
	}
}

func (c *collector) add(name, file string) {
	info, err := os.Stat(file)
	switch {
	case err != nil:
	case info.IsDir():
		err = c.addDir(name, file, info)
	case !info.Mode().IsRegular():
	case info.Size() > maxFileBytes:
		err = fmt.Errorf("%s: larger than %d MiB", file, maxFileBytes>>20)
	default:
		var f *os.File
		f, err = os.Open(file)
		if err == nil {
			c.members = append(c.members, member{name, file, info.Size()})
			err = f.Close()
		}
	}
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM) {
		c.failure = ioerr.Explain(err)
	} else if err != nil {
		c.skipped = append(c.skipped, err.Error())
	}
}

// addRoot is add for a directory that need not exist.
func (c *collector) addRoot(name, dir string) {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err == nil && !info.IsDir():
		c.add(path.Join(name, filepath.Base(dir)), dir)
	default:
		c.add(name, dir)
	}
}

func (c *collector) addDir(name, dir string, info fs.FileInfo) error {
	if slices.ContainsFunc(c.excluded, func(exclude fs.FileInfo) bool { return os.SameFile(exclude, info) }) {
		return nil
	}
	c.excluded = append(c.excluded, info)
	defer func() { c.excluded = c.excluded[:len(c.excluded)-1] }()
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if !ignored(entry.Name()) {
			c.add(path.Join(name, entry.Name()), filepath.Join(dir, entry.Name()))
		}
	}
	return err
}

// ignored entries are neither backed up nor replaced by a restore, unless a kustomization or a chart reads them.
func ignored(name string) bool { return strings.HasPrefix(name, ".") || name == "lost+found" }
