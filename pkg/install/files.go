package install

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/hostfs"
)

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

func owner(info fs.FileInfo) (uid, gid int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}

// makeDir makes a directory and those above it, with modes that no umask narrows.
func makeDir(path string, mode fs.FileMode) error {
	if exists(path) {
		return nil
	}
	if err := makeDir(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := atomicfile.MkdirAll(path, mode); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}

// writeFile keeps the mode and owner of the file that it replaces, and a link to that file.
func writeFile(path, text string) error {
	path = hostfs.Resolve(path)
	if err := makeDir(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return atomicfile.Write(path, []byte(text), 0o644)
	}
	if err := atomicfile.Write(path, []byte(text), info.Mode().Perm()); err != nil || os.Geteuid() != 0 {
		return err
	}
	uid, gid := owner(info)
	return os.Lchown(path, uid, gid)
}

// makePrivate takes a file from other users, and makes it if need be. writeFile then keeps it so.
func makePrivate(path string) error {
	path = hostfs.Resolve(path)
	if info, err := os.Stat(path); err == nil {
		return os.Chmod(path, info.Mode().Perm()&^0o007)
	}
	if err := makeDir(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return atomicfile.Write(path, nil, 0o600)
}

// copySelf replaces path with the running program, in one step. It
// streams: a small machine has no room for lite in its memory twice.
func copySelf(path string) error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer func() { _ = self.Close() }()
	own, err := self.Stat()
	if err != nil {
		return err
	}
	if old, err := os.Lstat(path); err == nil && os.SameFile(own, old) {
		return os.Chmod(path, 0o755)
	}
	if err := makeDir(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return atomicfile.WriteFrom(path, self, 0o755)
}

// remove deletes files that may be gone already.
func remove(paths ...string) error {
	for _, path := range paths {
		if err := os.Remove(path); err != nil && exists(path) {
			return err
		}
	}
	return nil
}

// removeIfEmpty leaves links and mount points too.
func removeIfEmpty(dir string) { _ = syscall.Rmdir(dir) }
