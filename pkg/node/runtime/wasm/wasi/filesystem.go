//go:build linux

package wasi

import (
	"errors"
	"io"
	"os"
	"path"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

// The flags of paths, of opening, and of descriptors.
const symlinkFollow = 1

const (
	openCreate = 1 << iota
	openDirectory
	openExclusive
	openTruncate
)

const (
	mayRead = 1 << iota
	mayWrite
	syncFile
	syncData
	_ // synchronized reads, which Linux does not have
	mayMutate
)

type descriptor struct {
	host  *Host
	fd    int
	flags uint32
}

func filesystemInterface() Interface {
	type d = *descriptor
	return merge(Interface{
		"filesystem-error-code":                               func(e *ioError) *fileError { return new(fileErrorOf(e.error)) },
		"[method]directory-entry-stream.read-directory-entry": (*directoryStream).next,
	}, methods("descriptor", Interface{
		"read-via-stream": d.readViaStream, "write-via-stream": d.writeViaStream,
		"append-via-stream": func(f d) (*outputStream, fileError) { return f.output(0, unix.RWF_APPEND) },
		"read":              d.read, "write": d.write, "read-directory": d.readDirectory, "open-at": d.openAt,
		"advise":    func(d, uint64, uint64, string) fileError { return "" },
		"sync":      func(f d) fileError { return fileErrorOf(unix.Fsync(f.fd)) },
		"sync-data": func(f d) fileError { return fileErrorOf(unix.Fdatasync(f.fd)) },
		"set-size":  func(f d, size uint64) fileError { return fileErrorOf(unix.Ftruncate(f.fd, int64(size))) },
		"get-flags": func(f d) (uint32, fileError) { return f.flags, "" },
		"get-type": func(f d) (string, fileError) {
			stat, err := f.stat()
			return stat.Type, err
		},
		"stat": d.stat, "stat-at": d.statAt, "metadata-hash": d.hash, "metadata-hash-at": d.hashAt,
		"is-same-object": func(f, other d) bool {
			a, _ := f.hash()
			b, _ := other.hash()
			return a == b
		},
		"set-times": d.setTimes, "set-times-at": d.setTimesAt,
		"create-directory-at": inParent(func(dir int, name string) error { return unix.Mkdirat(dir, name, 0o777) }),
		"remove-directory-at": inParent(func(dir int, name string) error { return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR) }),
		"unlink-file-at":      inParent(func(dir int, name string) error { return unix.Unlinkat(dir, name, 0) }),
		"link-at":             d.linkAt, "rename-at": d.renameAt, "symlink-at": d.symlinkAt, "readlink-at": d.readlinkAt,
	}))
}

type preopen struct {
	Directory *descriptor
	Path      string
}

func preopens(h *Host) []preopen {
	fd, err := unix.Open(h.Root, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return []preopen{{&descriptor{h, fd, mayRead | mayMutate}, "/"}}
}

// Drop is part of Dropper.
func (d *descriptor) Drop() { _ = unix.Close(d.fd) }

// open refuses a path that leaves the directory, as WASI demands.
func (d *descriptor) open(name string, pathFlags uint32, flags int) (fd int, err error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_BENEATH}
	if flags&unix.O_PATH == 0 {
		how.Flags |= unix.O_LARGEFILE // which 32-bit machines need
	}
	if pathFlags&symlinkFollow == 0 {
		how.Flags |= unix.O_NOFOLLOW
	}
	if flags&unix.O_CREAT != 0 {
		how.Mode = 0o666
	}
	// The first comes of any rename on the host while a path has "..".
	for err = unix.EAGAIN; (err == unix.EAGAIN || err == unix.EINTR) && d.host.Context.Err() == nil; {
		fd, err = unix.Openat2(d.fd, name, &how)
	}
	if err == unix.EXDEV {
		err = unix.EPERM
	}
	return fd, err
}

// with calls use on what a path leads to, without opening that.
func (d *descriptor) with(name string, pathFlags uint32, use func(fd int) error) error {
	fd, err := d.open(name, pathFlags, unix.O_PATH)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	return use(fd)
}

// withParent calls use on a path's directory and its last element, which keeps any slash at its end.
func (d *descriptor) withParent(name string, use func(dir int, name string) error) error {
	dir, last := path.Split(strings.TrimRight(name, "/"))
	switch {
	case path.IsAbs(name):
		return unix.EPERM
	case last == "..":
		dir, name = name, "."
	default:
		name = name[len(dir):]
	}
	return d.with(dir+".", symlinkFollow, func(fd int) error { return use(fd, name) })
}

func inParent(use func(dir int, name string) error) func(*descriptor, string) fileError {
	return func(d *descriptor, name string) fileError { return fileErrorOf(d.withParent(name, use)) }
}

func (d *descriptor) openAt(pathFlags uint32, name string, opening, flags uint32) (*descriptor, fileError) {
	mode := unix.O_RDONLY
	if writes := flags&mayWrite != 0 || opening&openTruncate != 0; writes && flags&mayRead != 0 {
		mode = unix.O_RDWR
	} else if writes {
		mode = unix.O_WRONLY
	}
	for _, bit := range []struct {
		isSet bool
		mode  int
	}{
		{opening&openCreate != 0, unix.O_CREAT}, {opening&openDirectory != 0, unix.O_DIRECTORY}, {opening&openExclusive != 0, unix.O_EXCL},
		{opening&openTruncate != 0, unix.O_TRUNC}, {flags&syncFile != 0, unix.O_SYNC}, {flags&syncData != 0, unix.O_DSYNC},
	} {
		if bit.isSet {
			mode |= bit.mode
		}
	}
	// A FIFO must not hold the instance past its time.
	fd, err := d.open(name, pathFlags, mode|unix.O_NONBLOCK)
	if err != nil {
		return nil, fileErrorOf(err)
	}
	opened := &descriptor{d.host, fd, flags}
	if stat, _ := opened.stat(); stat.Type == "directory" {
		opened.flags |= mayMutate
	}
	return opened, ""
}

func (d *descriptor) linkAt(pathFlags uint32, from string, other *descriptor, to string) fileError {
	if pathFlags&symlinkFollow != 0 {
		return "invalid"
	}
	return fileErrorOf(d.withParent(from, func(fromDir int, from string) error {
		return other.withParent(to, func(toDir int, to string) error { return unix.Linkat(fromDir, from, toDir, to, 0) })
	}))
}

func (d *descriptor) renameAt(from string, other *descriptor, to string) fileError {
	return fileErrorOf(d.withParent(from, func(fromDir int, from string) error {
		return other.withParent(to, func(toDir int, to string) error { return unix.Renameat(fromDir, from, toDir, to) })
	}))
}

func (d *descriptor) symlinkAt(target, name string) fileError {
	if path.IsAbs(target) {
		return "not-permitted"
	}
	return fileErrorOf(d.withParent(name, func(dir int, name string) error { return unix.Symlinkat(target, dir, name) }))
}

func (d *descriptor) readlinkAt(name string) (target string, _ fileError) {
	err := d.withParent(name, func(dir int, name string) error {
		buffer := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(dir, name, buffer)
		target = string(buffer[:max(n, 0)])
		return err
	})
	if err == nil && !utf8.ValidString(target) {
		err = unix.EILSEQ
	}
	return target, fileErrorOf(err)
}

type directoryStream struct{ file *os.File }

type directoryEntry struct{ Type, Name string }

func (d *descriptor) readDirectory() (*directoryStream, fileError) {
	fd, err := d.open(".", 0, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, fileErrorOf(err)
	}
	return &directoryStream{os.NewFile(uintptr(fd), ".")}, ""
}

func (s *directoryStream) next() (*directoryEntry, fileError) {
	names, err := s.file.Readdirnames(1)
	if errors.Is(err, io.EOF) {
		return nil, ""
	} else if err != nil {
		return nil, fileErrorOf(err)
	}
	if !utf8.ValidString(names[0]) {
		return nil, "illegal-byte-sequence"
	}
	var stat unix.Stat_t
	_ = unix.Fstatat(int(s.file.Fd()), names[0], &stat, unix.AT_SYMLINK_NOFOLLOW) // then its type is unknown
	return &directoryEntry{typeOf(stat.Mode), names[0]}, ""
}

// Drop is part of Dropper.
func (s *directoryStream) Drop() { _ = s.file.Close() }
