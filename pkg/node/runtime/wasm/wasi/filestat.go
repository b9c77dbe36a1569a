//go:build linux

package wasi

import (
	"cmp"
	"errors"
	"sync"

	"golang.org/x/sys/unix"
)

type fileError string

// fileErrorOf is empty for nil.
func fileErrorOf(err error) fileError {
	if err == nil {
		return ""
	}
	errno, _ := errors.AsType[unix.Errno](err)
	return cmp.Or(fileErrors()[errno], "io")
}

var fileErrors = sync.OnceValue(func() map[unix.Errno]fileError {
	return map[unix.Errno]fileError{
		unix.EACCES: "access", unix.EAGAIN: "would-block", unix.EALREADY: "already", unix.EBADF: "bad-descriptor", unix.EBUSY: "busy",
		unix.EDEADLK: "deadlock", unix.EDQUOT: "quota", unix.EEXIST: "exist", unix.EFBIG: "file-too-large",
		unix.EILSEQ: "illegal-byte-sequence", unix.EINPROGRESS: "in-progress", unix.EINTR: "interrupted", unix.EINVAL: "invalid",
		unix.EISDIR: "is-directory", unix.ELOOP: "loop", unix.EMLINK: "too-many-links", unix.EMSGSIZE: "message-size",
		unix.ENAMETOOLONG: "name-too-long", unix.ENODEV: "no-device", unix.ENOENT: "no-entry", unix.ENOLCK: "no-lock",
		unix.ENOMEM: "insufficient-memory", unix.ENOSPC: "insufficient-space", unix.ENOTDIR: "not-directory", unix.ENOTEMPTY: "not-empty",
		unix.ENOTRECOVERABLE: "not-recoverable", unix.ENOTSUP: "unsupported", unix.ENOTTY: "no-tty", unix.ENXIO: "no-such-device",
		unix.EOVERFLOW: "overflow", unix.EPERM: "not-permitted", unix.EPIPE: "pipe", unix.EROFS: "read-only", unix.ESPIPE: "invalid-seek",
		unix.ETXTBSY: "text-file-busy", unix.EXDEV: "cross-device",
	}
})

func typeOf(mode uint32) string {
	switch mode & unix.S_IFMT {
	case unix.S_IFREG:
		return "regular-file"
	case unix.S_IFDIR:
		return "directory"
	case unix.S_IFLNK:
		return "symbolic-link"
	case unix.S_IFBLK:
		return "block-device"
	case unix.S_IFCHR:
		return "character-device"
	case unix.S_IFIFO:
		return "fifo"
	case unix.S_IFSOCK:
		return "socket"
	}
	return "unknown"
}

type fileStat struct {
	Type                        string
	Links, Size                 uint64
	Accessed, Modified, Changed *datetime
}

func statOf(s unix.Stat_t, err error) (fileStat, fileError) {
	when := func(t unix.Timespec) *datetime {
		if t.Sec < 0 {
			return nil
		}
		return &datetime{uint64(t.Sec), uint32(t.Nsec)}
	}
	//nolint:unconvert // its type differs between architectures
	return fileStat{typeOf(s.Mode), uint64(s.Nlink), uint64(s.Size), when(s.Atim), when(s.Mtim), when(s.Ctim)}, fileErrorOf(err)
}

// hashOf tells files apart. Programs take its first half for the inode.
func hashOf(s unix.Stat_t, err error) ([2]uint64, fileError) {
	return [2]uint64{s.Ino, s.Dev}, fileErrorOf(err)
}

func (d *descriptor) fstat() (s unix.Stat_t, err error) {
	err = unix.Fstat(d.fd, &s)
	return s, err
}

func (d *descriptor) fstatAt(pathFlags uint32, name string) (s unix.Stat_t, err error) {
	err = d.with(name, pathFlags, func(fd int) error { return unix.Fstat(fd, &s) })
	return s, err
}

func (d *descriptor) stat() (fileStat, fileError)  { return statOf(d.fstat()) }
func (d *descriptor) hash() ([2]uint64, fileError) { return hashOf(d.fstat()) }

func (d *descriptor) statAt(pathFlags uint32, name string) (fileStat, fileError) {
	return statOf(d.fstatAt(pathFlags, name))
}

func (d *descriptor) hashAt(pathFlags uint32, name string) ([2]uint64, fileError) {
	return hashOf(d.fstatAt(pathFlags, name))
}

type newTimestamp struct {
	Case      string
	Timestamp datetime
}

func (t newTimestamp) timespec() unix.Timespec {
	switch t.Case {
	case "no-change":
		return unix.Timespec{Nsec: unix.UTIME_OMIT}
	case "now":
		return unix.Timespec{Nsec: unix.UTIME_NOW}
	}
	return unix.NsecToTimespec(int64(t.Timestamp.Seconds)*1e9 + int64(t.Timestamp.Nanoseconds))
}

func setTimes(fd int, accessed, modified newTimestamp) error {
	return unix.UtimesNanoAt(fd, "", []unix.Timespec{accessed.timespec(), modified.timespec()}, unix.AT_EMPTY_PATH)
}

func (d *descriptor) setTimes(accessed, modified newTimestamp) fileError {
	return fileErrorOf(setTimes(d.fd, accessed, modified))
}

func (d *descriptor) setTimesAt(pathFlags uint32, name string, accessed, modified newTimestamp) fileError {
	return fileErrorOf(d.with(name, pathFlags, func(fd int) error { return setTimes(fd, accessed, modified) }))
}
