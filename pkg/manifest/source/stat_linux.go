package source

import (
	"errors"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"
)

// stat follows links.
func stat(name string) (stamp, error) {
	var x unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, name, 0, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &x)
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) || errors.Is(err, unix.EINTR) {
		// Old kernels and some sandboxes have no statx.
		return portableStat(name)
	}
	if err != nil {
		return stamp{}, err
	}
	nanos := func(t unix.StatxTimestamp) int64 { return t.Sec*int64(time.Second) + int64(t.Nsec) }
	s := stamp{
		id:        ID{Device: unix.Mkdev(x.Dev_major, x.Dev_minor), Inode: x.Ino},
		mode:      fs.FileMode(x.Mode).Perm(),
		size:      int64(x.Size),
		modified:  nanos(x.Mtime),
		changed:   nanos(x.Ctime),
		mountRoot: x.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0,
	}
	if x.Mask&unix.STATX_BTIME != 0 {
		s.id.Born = nanos(x.Btime)
	}
	switch x.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFDIR:
		s.mode |= fs.ModeDir
	default:
		s.mode |= fs.ModeIrregular
	}
	return s, nil
}
