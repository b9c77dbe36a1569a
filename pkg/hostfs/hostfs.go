// Package hostfs answers the questions about the host's paths and disks that package os does not.
package hostfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Within reports whether path is one of dirs, or below one.
func Within(path string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool {
		return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
	})
}

// Resolve follows the links in as much of a path as exists.
func Resolve(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(Resolve(parent), filepath.Base(path))
	}
	return path
}

// Remove deletes a file that may be gone already.
func Remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Space is that of a file system, in bytes. Total is zero on the network file systems that report no size.
type Space struct {
	// Free is what any user may write. Writable is what this one may, which for root can be more.
	Free, Writable, Total int64
}

// SpaceOf measures the file system that holds dir.
func SpaceOf(dir string) (Space, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return Space{}, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	// Root may also use the blocks that ext4 keeps for it, but not the 2 %, or 4096 at most, that ext4 keeps for itself.
	const ext4 = 0xef53
	writable, internal := stat.Bavail, min(stat.Blocks/40, 4096)
	if stat.Type == ext4 && os.Geteuid() == 0 && stat.Bfree > writable+internal {
		writable = stat.Bfree - internal
	}
	size := uint64(stat.Bsize)
	return Space{Free: int64(stat.Bavail * size), Writable: int64(writable * size), Total: int64(stat.Blocks * size)}, nil
}
