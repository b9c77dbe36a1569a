package install

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/lite/lite/pkg/shell"
)

// checkShareable says why shareFile must leave a file alone. Its remedy keeps the file private.
func (l Layout) checkShareable(p servicePath, info fs.FileInfo) error {
	why := whyNotShared(p, info)
	if why == "" {
		return nil
	}
	own := filepath.Join(filepath.Dir(l.Config), p.setting)
	return fmt.Errorf("the user %s may not read %s, which %s: run `install -D -m 600 %s %s`, and name that copy",
		accountName, p.path, why, shell.Quote(p.path), shell.Quote(own))
}

func whyNotShared(p servicePath, info fs.FileInfo) string {
	switch _, gid := owner(info); {
	case isLink(p.path):
		return "is a link to " + p.real
	case !info.Mode().IsRegular():
		return "is not a regular file"
	case info.Sys().(*syscall.Stat_t).Nlink > 1:
		return "has other hard links"
	case gid != 0 && info.Mode().Perm()&0o070 != 0:
		return fmt.Sprint("is shared with group ", gid)
	}
	return ""
}

// shareFile lets the account read a private file through its group, and reports whether that was needed.
func (a account) shareFile(p servicePath) (shared bool, err error) {
	if !exists(p.real) || a.may("r", p.real) {
		return false, nil
	}
	// Another user may own the directory, so the file that is checked must be the one that is changed.
	file, err := os.OpenFile(p.real, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return false, err
	}
	if why := whyNotShared(p, info); why != "" {
		return false, fmt.Errorf("it %s", why)
	}
	if err := file.Chown(-1, a.gid); err != nil {
		return false, err
	}
	return true, file.Chmod(info.Mode().Perm()&^0o070 | 0o040)
}

// readableByAll is for a file that should not be.
func readableByAll(p servicePath) bool {
	info, err := os.Stat(p.real)
	return err == nil && info.Mode().Perm()&0o004 != 0 && nobody.may("r", p.real)
}
