package install

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/shell"
)

// checkPath says why the system's service could not use a path, even after provide and shareFile.
func (l Layout) checkPath(p servicePath, a account) error {
	if both := p.path + p.real; strings.ContainsFunc(both, unicode.IsControl) || !utf8.ValidString(both) {
		return fmt.Errorf("a systemd unit cannot name %q: choose a path of printable characters", p.path)
	}
	if err := cmp.Or(checkWayTo(l.gate(p.path), a), checkWayTo(l.gate(p.real), a)); err != nil {
		return err
	}
	info, err := os.Stat(p.real)
	missing := errors.Is(err, fs.ErrNotExist)
	switch {
	case err != nil && !missing:
		return fmt.Errorf("%w: choose another path", err)
	case !p.written():
		if missing || a.may("r", p.real) && (!info.IsDir() || a.may("x", p.real)) {
			return nil
		}
		if !info.IsDir() {
			return l.checkShareable(p, info)
		}
		return fmt.Errorf("the user %s may not read %s: run `chmod -R a+rX %s`, or let the group %[1]s read it",
			accountName, p.path, shell.Quote(p.real))
	case hostfs.Within(p.real, "/run", "/dev", "/proc", "/sys"):
		return fmt.Errorf("%s is gone after a reboot, and the service may not make it again: choose a directory under /var", p.path)
	case hostfs.Within(hostfs.Resolve(l.Config+".d"), p.real):
		return fmt.Errorf("the service may not write to %s, which holds its settings: choose a directory of its own", p.path)
	case isShared(p.real) && (p.setting == "data-dir" || !a.may("wx", p.real)):
		return fmt.Errorf("%s is shared with other programs: choose a directory of lite's own, such as %s",
			p.real, filepath.Join(p.real, "lite"))
	case missing && isLink(p.path):
		return fmt.Errorf("%s is a link to nothing: make its target, or choose another path", p.path)
	case missing:
		return nil
	case !info.IsDir():
		return fmt.Errorf("%s is not a directory: choose another path", p.path)
	case a.may("rwx", p.real):
		return nil
	}
	return checkTakeOver(p, info)
}

// gate is the path to which the way must be open already. For a file beside the settings, Apply opens the last step.
func (l Layout) gate(path string) string {
	dir := filepath.Dir(path)
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && dir == filepath.Dir(l.Config) && !isLink(dir) {
		return dir
	}
	return path
}

// checkWayTo finds the first directory above path that keeps the account out.
func checkWayTo(path string, a account) error {
	dir := filepath.Dir(path)
	if info, err := os.Stat(dir); dir == path || err == nil && a.may("x", dir) {
		return nil
	} else if above := checkWayTo(dir, a); above != nil || err != nil || !info.IsDir() {
		return above
	}
	return fmt.Errorf("the user %s may not enter %s: run `chmod o+x %s`, or choose a path outside it", accountName, dir, shell.Quote(dir))
}

// checkTakeOver allows only a directory that is root's, and holds nothing but lite's files.
func checkTakeOver(p servicePath, info fs.FileInfo) error {
	refuse := func(why string) error {
		return fmt.Errorf("the user %s may not write to %s, which %s: choose a directory of lite's own, or give that user this one",
			accountName, p.path, why)
	}
	if isLink(p.path) {
		return refuse("is a link to " + p.real)
	}
	if uid, _ := owner(info); uid != 0 {
		return refuse(fmt.Sprint("belongs to user ", uid))
	}
	entries, err := os.ReadDir(p.real)
	if err != nil {
		return err
	}
	// Names such as db and backups are lite's only where a server has run.
	unused := p.setting == "data-dir" && !hasData(p.real)
	for _, entry := range entries {
		name := entry.Name()
		if name != "lost+found" && (!p.owns(name) || unused && !slices.Contains([]string{"manifests", "lock"}, name)) {
			return refuse("also holds " + strconv.Quote(name))
		}
	}
	return nil
}

// provide makes a directory that checkPath has passed, or takes it over. It
// returns what it had to leave as it was.
func provide(p servicePath, from, a account) (left []string, err error) {
	if isLink(p.path) || isShared(p.real) {
		return nil, nil
	}
	if err := makeDir(p.real, p.mode); err != nil {
		return nil, err
	}
	top, err := openTree(p.real)
	if err != nil {
		return nil, err
	}
	defer top.close()
	// If systemd found another owner on the state directory, it would chown all below it, across mounts.
	// The owners of files in images and volumes are the pods' business.
	own := func(name string) bool {
		return p.owns(name) && (p.setting != "data-dir" || name != "node" && name != "storage")
	}
	if err := top.chown(from, a, own); err != nil || p.real != stateDir && a.uid != 0 && a.may("rwx", p.real) {
		return *top.left, err
	}
	if info, err := top.file.Stat(); err != nil {
		return *top.left, err
	} else if uid, _ := owner(info); a.uid == 0 && uid != from.uid {
		return *top.left, nil
	}
	return *top.left, top.file.Chown(a.uid, a.gid)
}

// checkUserPort refuses a port that no user's service may listen on.
func checkUserPort(port int) error {
	lowest := 1024
	if text, err := os.ReadFile("/proc/sys/net/ipv4/ip_unprivileged_port_start"); err == nil {
		lowest, _ = strconv.Atoi(strings.TrimSpace(string(text)))
	}
	if port != 0 && port < lowest {
		return fmt.Errorf("a user's service may not listen on port %d: choose %d or above, or install the system's service", port, lowest)
	}
	return nil
}
