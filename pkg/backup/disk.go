package backup

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/hostfs"
)

// errNoSpace is wrapped by the error of work that was not begun for lack of room.
var errNoSpace = errors.New("not enough space")

func needSpace(dir string, bytes int64) error {
	disk, err := hostfs.SpaceOf(dir)
	if disk.Total > 0 && disk.Free < bytes {
		return fmt.Errorf("%w in %s: %d MiB are free and %d MiB are needed", errNoSpace, dir, disk.Free>>20, bytes>>20+1)
	}
	return err
}

// createFile writes and syncs a file that must not exist.
func createFile(path string, write func(io.Writer) error) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(f, 128<<10)
	if err = write(w); err == nil {
		err = w.Flush()
	}
	if err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// copyOf is the write function of a file whose content is at hand.
func copyOf(content io.Reader) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	}
}

func errExists(path string) error {
	return fmt.Errorf("%s exists: remove it or choose another name", path)
}

// publish is rename that never replaces a file.
func publish(from, to string) error {
	err := os.Link(from, to)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		// FAT has no links, so the name is claimed first.
		if err = createFile(to, func(io.Writer) error { return nil }); err == nil {
			return atomicfile.Rename(from, to)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return errExists(to)
	} else if err != nil {
		return err
	}
	return errors.Join(os.Remove(from), atomicfile.Sync(filepath.Dir(to)))
}

// move renames, or copies a file to another file system: db/ is often a mount
// of its own. After a crash it can simply run again.
func move(from, to string) error {
	if err := atomicfile.Rename(from, to); !errors.Is(err, unix.EXDEV) {
		return err
	}
	f, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if err := hostfs.Remove(to); err != nil {
		return err
	}
	if err := WriteFile(to, copyOf(f)); err != nil {
		return err
	}
	return errors.Join(os.Remove(from), atomicfile.Sync(filepath.Dir(from)))
}

// entries lists the names in a directory that need not exist. Of the ignored ones, it lists those in hidden.
func entries(dir string, hidden ...string) (names []string, err error) {
	list, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range list {
		if !ignored(entry.Name()) || slices.Contains(hidden, entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}
