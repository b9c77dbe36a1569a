package tree

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// holeSize is a file system's usual block.
const holeSize = 4096

// Extractor fills a directory that nothing else uses meanwhile. It syncs nothing.
type Extractor struct {
	root *os.Root
	// owners says whether files get those in the stream.
	owners bool
	// open are the directories that are being filled, whose modes and times come last.
	open   []*tar.Header
	buffer []byte
}

// NewExtractor needs dir to exist.
func NewExtractor(dir string, owners bool) (*Extractor, error) {
	root, err := os.OpenRoot(dir)
	return &Extractor{root: root, owners: owners, buffer: make([]byte, 128<<10)}, err
}

// Add makes one member of a stream that Write made.
func (x *Extractor) Add(h *tar.Header, content io.Reader) (err error) {
	for len(x.open) > 0 && !strings.HasPrefix(h.Name, x.open[len(x.open)-1].Name+"/") {
		if err := x.leave(); err != nil {
			return err
		}
	}
	// So no member lies behind a link.
	if len(x.open) > 0 && path.Dir(h.Name) != x.open[len(x.open)-1].Name || len(x.open) == 0 && strings.Contains(h.Name, "/") {
		return fmt.Errorf("%q does not follow its directory", h.Name)
	}
	switch h.Typeflag {
	case tar.TypeDir:
		x.open = append(x.open, h)
		return x.root.Mkdir(h.Name, 0o700)
	case tar.TypeLink:
		return x.root.Link(h.Linkname, h.Name)
	case tar.TypeSymlink:
		err = x.root.Symlink(h.Linkname, h.Name)
	case tar.TypeFifo:
		if _, err = x.root.Lstat(h.Name); errors.Is(err, fs.ErrNotExist) {
			err = unix.Mkfifo(filepath.Join(x.root.Name(), h.Name), 0o600)
		}
	case tar.TypeReg:
		err = x.addFile(h, content)
	default:
		err = fmt.Errorf("%q is of a kind that no backup holds", h.Name)
	}
	if err != nil {
		return err
	}
	return x.describe(h)
}

func (x *Extractor) addFile(h *tar.Header, content io.Reader) error {
	f, err := x.root.OpenFile(h.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	sparse, zeros := h.PAXRecords[sparseRecord] == sparseValue, make([]byte, holeSize)
	for done := int64(0); done < h.Size && err == nil; {
		block, step := x.buffer[:min(int64(len(x.buffer)), h.Size-done)], len(x.buffer)
		if _, err = io.ReadFull(content, block); sparse {
			step = holeSize
		}
		for part := range slices.Chunk(block, step) {
			if err == nil && (!sparse || !bytes.HasPrefix(zeros, part)) {
				_, err = f.WriteAt(part, done)
			}
			done += int64(len(part))
		}
	}
	return errors.Join(err, f.Truncate(h.Size), f.Close())
}

// describe sets the owner first, which clears the setuid bit.
func (x *Extractor) describe(h *tar.Header) error {
	if x.owners {
		if err := x.root.Lchown(h.Name, h.Uid, h.Gid); err != nil {
			return fmt.Errorf("%w: restore volumes as root", err)
		}
	}
	if h.Typeflag == tar.TypeSymlink {
		return nil
	}
	mode := h.FileInfo().Mode() &^ fs.ModeType
	if !x.owners {
		mode &= fs.ModePerm
	}
	return errors.Join(x.root.Chmod(h.Name, mode), x.root.Chtimes(h.Name, time.Time{}, h.ModTime))
}

func (x *Extractor) leave() error {
	last := x.open[len(x.open)-1]
	x.open = x.open[:len(x.open)-1]
	return x.describe(last)
}

// Close finishes the last directories.
func (x *Extractor) Close() (err error) {
	for len(x.open) > 0 {
		err = errors.Join(err, x.leave())
	}
	return errors.Join(err, x.root.Close())
}
