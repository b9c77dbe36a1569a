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
)

// errNoSpace is wrapped by the error of work that was not begun for lack of room.
var errNoSpace = errors.New("not enough space")

func needSpace(dir string, bytes int64) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	// Some network file systems report no size at all.
	if free := stat.Bavail * uint64(stat.Bsize); stat.Blocks > 0 && free < uint64(bytes) {
		return fmt.Errorf("%w in %s: %d MiB are free and %d MiB are needed", errNoSpace, dir, free>>20, bytes>>20+1)
	}
	return nil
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

func copyTo(path string, content io.Reader) error {
	return createFile(path, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
}

func writeNew(path string, content io.Reader) error {
	return WriteFile(path, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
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
			return rename(from, to)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return errExists(to)
	} else if err != nil {
		return err
	}
	return errors.Join(os.Remove(from), atomicfile.SyncDir(filepath.Dir(to)))
}

// rename makes the new name durable.
func rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return atomicfile.SyncDir(filepath.Dir(to))
}

// move renames, or copies a file to another file system: db/ is often a mount
// of its own. After a crash it can simply run again.
func move(from, to string) error {
	err := rename(from, to)
	if errors.Is(err, unix.EXDEV) {
		err = moveAcross(from, to)
	}
	if err != nil {
		return err
	}
	return atomicfile.SyncDir(filepath.Dir(from))
}

func moveAcross(from, to string) error {
	f, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if err := os.Remove(to); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := writeNew(to, f); err != nil {
		return err
	}
	return os.Remove(from)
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
