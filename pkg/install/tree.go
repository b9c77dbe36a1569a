package install

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"golang.org/x/sys/unix"
)

// A tree is an open directory or file. Root walks trees that the service can
// write to, so every step is relative to a descriptor, and none follows a link
// or enters another mount.
type tree struct {
	file  *os.File
	mount string
	// left says what the walk has passed over, and why.
	left *[]string
}

func openTree(dir string) (tree, error) { return openAt(unix.AT_FDCWD, dir, dir, new([]string)) }

var mountID = regexp.MustCompile(`(?m)^mnt_id:\s*(\d+)$`)

func openAt(parent int, name, path string, left *[]string) (tree, error) {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return tree{}, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	t := tree{file: os.NewFile(uintptr(fd), path), left: left}
	// Device numbers would miss a bind mount, and statx has this only since Linux 5.8.
	info, err := os.ReadFile(fmt.Sprint("/proc/self/fdinfo/", fd))
	match := mountID.FindSubmatch(info)
	if match == nil {
		t.close()
		return tree{}, errors.Join(fmt.Errorf("cannot tell which mount %s is on: mount /proc", path), err)
	}
	t.mount = string(match[1])
	return t, nil
}

func (t tree) close()  { _ = t.file.Close() }
func (t tree) fd() int { return int(t.file.Fd()) }

func (t tree) leave(name, why string) {
	*t.left = append(*t.left, filepath.Join(t.file.Name(), name)+", "+why)
}

// each visits the chosen entries that are on this mount. Anything but a
// directory or a regular file comes unopened, as nil.
func (t tree) each(chosen func(name string) bool, visit func(name string, entry *tree, stat unix.Stat_t) error) error {
	if _, err := t.file.Seek(0, 0); err != nil {
		return err
	}
	names, err := t.file.Readdirnames(0)
	for _, name := range names {
		if err != nil {
			break
		}
		// A running server deletes files as the walk goes.
		if chosen(name) {
			if err = t.one(name, visit); errors.Is(err, fs.ErrNotExist) {
				err = nil
			}
		}
	}
	return err
}

func (t tree) one(name string, visit func(string, *tree, unix.Stat_t) error) error {
	path := filepath.Join(t.file.Name(), name)
	var stat unix.Stat_t
	if err := unix.Fstatat(t.fd(), name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	if !isDir(stat) && stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return visit(name, nil, stat)
	}
	entry, err := openAt(t.fd(), name, path, t.left)
	if err != nil {
		return err
	}
	defer entry.close()
	if entry.mount != t.mount {
		t.leave(name, "a mount point")
		return nil
	}
	// The name may have passed to another file meanwhile.
	if err := unix.Fstat(entry.fd(), &stat); err != nil {
		return &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return visit(name, &entry, stat)
}

func isDir(stat unix.Stat_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFDIR }

func everything(string) bool { return true }

// chown gives one account what is the other's, in and below the chosen entries.
func (t tree) chown(from, a account, chosen func(name string) bool) error {
	return t.each(chosen, func(name string, entry *tree, stat unix.Stat_t) error {
		if entry != nil && isDir(stat) {
			if err := entry.chown(from, a, everything); err != nil {
				return err
			}
		}
		switch {
		case entry == nil || int(stat.Uid) != from.uid:
			return nil
		case !isDir(stat) && stat.Nlink > 1:
			t.leave(name, "a hard link")
			return nil
		}
		return entry.file.Chown(a.uid, a.gid)
	})
}

// remove deletes the chosen entries, and all below them.
func (t tree) remove(chosen func(name string) bool) error {
	return t.each(chosen, func(name string, entry *tree, stat unix.Stat_t) error {
		flags := 0
		if entry != nil && isDir(stat) {
			left := len(*t.left)
			if err := entry.remove(everything); err != nil || len(*t.left) > left {
				return err
			}
			flags = unix.AT_REMOVEDIR
		}
		if err := unix.Unlinkat(t.fd(), name, flags); err != nil {
			return &fs.PathError{Op: "remove", Path: filepath.Join(t.file.Name(), name), Err: err}
		}
		return nil
	})
}
