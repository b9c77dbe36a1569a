package source

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// ID identifies a file or directory. It includes the time of birth, because a
// directory that is removed and made again often gets the same inode.
type ID struct {
	Device, Inode uint64
	Born          int64
}

// stamp is what the file system says about a file without it being read.
type stamp struct {
	id                ID
	mode              fs.FileMode
	size              int64
	modified, changed int64
	mountRoot         bool
}

// IsMountPoint reports whether a file system is mounted at the real path dir.
func IsMountPoint(dir string) bool {
	own, err := stat(dir)
	if err != nil {
		return false
	}
	parent, err := stat(filepath.Dir(dir))
	return own.mountRoot || dir == filepath.Dir(dir) || err == nil && parent.id.Device != own.id.Device
}

// mountPointOf returns the nearest mount point at or above the real path dir.
func mountPointOf(dir string) string {
	for !IsMountPoint(dir) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	return dir
}

func portableStat(name string) (stamp, error) {
	info, err := os.Stat(name)
	if err != nil {
		return stamp{}, err
	}
	s := stamp{mode: info.Mode(), size: info.Size(), modified: info.ModTime().UnixNano()}
	if sys, ok := info.Sys().(*syscall.Stat_t); ok {
		s.id = ID{Device: uint64(sys.Dev), Inode: sys.Ino} //nolint:unconvert // Dev is narrower on some systems.
	}
	return s, nil
}
