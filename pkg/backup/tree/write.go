// Package tree copies directories to and from a tar stream, with their owners, modes, times, links and holes.
// A pod may be changing what is read, and anyone may have written the stream, so no path is followed out of its directory.
package tree

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// deepest bounds the open directories, which a pod could otherwise use to take all of lite's descriptors.
	deepest = 200
	// sparseRecord is a standard keyword, so tar passes over it without a warning.
	sparseRecord, sparseValue = "comment", "sparse"
	blockSize                 = 512
)

// entry is a file, by the directory that has it and its name in the stream.
type entry struct {
	parent *os.Root
	base   string
	name   string
	info   fs.FileInfo
}

func (e entry) stat() *syscall.Stat_t { return e.info.Sys().(*syscall.Stat_t) }

// walker visits files in the order of their names, so that the same directory gives the same stream.
type walker struct {
	ctx   context.Context
	visit func(entry) error
	// unread is told of a file that is there and cannot be read.
	unread func(name string, err error)
}

func (w walker) root(dir, name string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		w.pass(name, err)
		return nil
	}
	defer func() { _ = root.Close() }()
	return w.walk(entry{parent: root, base: ".", name: name}, 0)
}

func (w walker) pass(name string, err error) {
	if !errors.Is(err, fs.ErrNotExist) {
		w.unread(name, err)
	}
}

func (w walker) walk(e entry, depth int) (err error) {
	if e.info, err = e.parent.Lstat(e.base); err != nil {
		w.pass(e.name, err)
		return nil
	}
	if err := errors.Join(w.ctx.Err(), w.visit(e)); err != nil || !e.info.IsDir() {
		return err
	}
	if depth == deepest {
		w.unread(e.name, fmt.Errorf("it is more than %d directories deep", deepest))
		return nil
	}
	dir, err := e.parent.OpenRoot(e.base)
	if err != nil {
		w.pass(e.name, err)
		return nil
	}
	defer func() { _ = dir.Close() }()
	names, err := namesIn(dir)
	if err != nil {
		w.pass(e.name, err)
	}
	for _, base := range names {
		if err := w.walk(entry{parent: dir, base: base, name: path.Join(e.name, base)}, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func namesIn(dir *os.Root) ([]string, error) {
	f, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	names, err := f.Readdirnames(0)
	slices.Sort(names)
	return names, errors.Join(err, f.Close())
}

// State is what a directory's metadata says of it. It differs once anything in the directory has been written.
type State struct {
	Digest [sha256.Size]byte
	// Bytes is the room that it takes.
	Bytes int64
}

// Scan reads no file's content.
func Scan(ctx context.Context, dir string) (s State, err error) {
	digest, counted := sha256.New(), map[uint64]bool{}
	err = walker{ctx: ctx, unread: func(string, error) {}, visit: func(e entry) error {
		stat := e.stat()
		_, _ = fmt.Fprintln(digest, e.name, e.info.Mode(), stat.Uid, stat.Gid, stat.Ino, stat.Size,
			e.info.ModTime().UnixNano(), changed(stat))
		if !counted[stat.Ino] {
			s.Bytes += stat.Blocks * blockSize
		}
		if stat.Nlink > 1 && !e.info.IsDir() {
			counted[stat.Ino] = true
		}
		return nil
	}}.root(dir, ".")
	digest.Sum(s.Digest[:0])
	return s, err
}

// Sink takes the members of a tar stream.
type Sink interface {
	WriteHeader(*tar.Header) error
	io.Writer
}

// Write adds dir under a name. It leaves out sockets and devices, and tells unread of each file that it could not copy whole.
func Write(ctx context.Context, to Sink, dir, name string, unread func(name string, err error)) error {
	w := &writer{to: to, first: map[uint64]string{}, buffer: make([]byte, 128<<10)}
	w.walker = walker{ctx: ctx, visit: w.add, unread: unread}
	return w.root(dir, name)
}

type writer struct {
	walker
	to Sink
	// first has the name under which each file with several links went into the stream.
	first  map[uint64]string
	buffer []byte
}

func (w *writer) add(e entry) (err error) {
	stat := e.stat()
	h := &tar.Header{
		Name: e.name, Mode: int64(stat.Mode & 0o7777), Uid: int(stat.Uid), Gid: int(stat.Gid),
		ModTime: e.info.ModTime(), Format: tar.FormatPAX,
	}
	switch e.info.Mode().Type() {
	case fs.ModeDir:
		h.Typeflag = tar.TypeDir
	case fs.ModeNamedPipe:
		h.Typeflag = tar.TypeFifo
	case fs.ModeSymlink:
		h.Typeflag = tar.TypeSymlink
		if h.Linkname, err = e.parent.Readlink(e.base); err != nil {
			w.pass(e.name, err)
			return nil
		}
	case 0:
		if h.Linkname = w.first[stat.Ino]; h.Linkname == "" {
			return w.addFile(e, h)
		}
		h.Typeflag = tar.TypeLink
	default:
		return nil
	}
	return w.to.WriteHeader(h)
}

func (w *writer) addFile(e entry, h *tar.Header) error {
	// It may have become a pipe since it was looked at.
	f, err := e.parent.OpenFile(e.base, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		w.pass(e.name, err)
		return nil
	}
	defer func() { _ = f.Close() }()
	h.Typeflag, h.Size = tar.TypeReg, e.info.Size()
	if e.stat().Blocks*blockSize < h.Size {
		h.PAXRecords = map[string]string{sparseRecord: sparseValue}
	}
	if e.stat().Nlink > 1 {
		w.first[e.stat().Ino] = e.name
	}
	if err := w.to.WriteHeader(h); err != nil {
		return err
	}
	for done, whole := int64(0), true; done < h.Size; {
		block := w.buffer[:min(int64(len(w.buffer)), h.Size-done)]
		// The header has promised this size, whatever has become of the file.
		n, err := f.ReadAt(block, done)
		if clear(block[n:]); err != nil && err != io.EOF && whole {
			whole = false
			w.unread(e.name, err)
		}
		if _, err := w.to.Write(block); err != nil || w.ctx.Err() != nil {
			return errors.Join(err, w.ctx.Err())
		}
		done += int64(len(block))
	}
	return nil
}
