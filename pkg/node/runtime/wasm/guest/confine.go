//go:build linux

package guest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

const resolvConf = "/etc/resolv.conf"

func setOOMScore(score int64) error {
	return os.WriteFile("/proc/self/oom_score_adj", strconv.AppendInt(nil, score, 10), 0)
}

// detach returns a copy of the mounts at a path, which stays in reach after the host's root has gone.
func detach(m Mount) (*os.File, error) {
	path := m.From
	fd, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return nil, &os.PathError{Op: "mount", Path: path, Err: err}
	}
	attributes := unix.MountAttr{
		Attr_set: unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NOEXEC, Propagation: unix.MS_PRIVATE,
	}
	if m.executable {
		attributes.Attr_set &^= unix.MOUNT_ATTR_NOEXEC
	}
	if m.ReadOnly {
		attributes.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if m.Follow {
		attributes.Propagation = unix.MS_SLAVE
	}
	return os.NewFile(uintptr(fd), path),
		os.NewSyscallError("mount_setattr", unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attributes))
}

// attach mounts what detach returned, and closes it: an open one would be a way out.
func attach(tree *os.File, to string) error {
	info, err := tree.Stat()
	if err != nil {
		return err
	}
	if _, missing := os.Stat(to); missing != nil && info.IsDir() {
		err = os.MkdirAll(to, 0o755)
	} else if missing != nil {
		err = cmp.Or(os.MkdirAll(filepath.Dir(to), 0o755), os.WriteFile(to, nil, 0o644))
	}
	if err == nil {
		err = unix.MoveMount(int(tree.Fd()), "", unix.AT_FDCWD, to, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_SYMLINKS)
	}
	if err = errors.Join(err, tree.Close()); err != nil {
		return fmt.Errorf("mounting a volume at %s: %w", to, err)
	}
	return nil
}

// enterRoot leaves this mount namespace with nothing but the image and the
// volumes. These are mounted last, so that no link in the image can lead one astray.
func enterRoot(s Spec) error {
	slices.SortStableFunc(s.Mounts, func(a, b Mount) int { return cmp.Compare(filepath.Join("/", a.To), filepath.Join("/", b.To)) })
	trees := make([]*os.File, len(s.Mounts))
	for i, m := range s.Mounts {
		var err error
		trees[i], err = detach(m)
		if err != nil {
			return err
		}
	}
	if err := pivot(s); err != nil {
		return err
	}
	if s.ResolvConf != "" {
		_ = os.Remove(resolvConf) // the image may have a link there
		if err := cmp.Or(os.MkdirAll(filepath.Dir(resolvConf), 0o755), os.WriteFile(resolvConf, []byte(s.ResolvConf), 0o644)); err != nil {
			return err
		}
	}
	for i, m := range s.Mounts {
		if err := attach(trees[i], m.To); err != nil {
			return err
		}
	}
	if s.ReadOnlyRoot {
		return readOnly("/")
	}
	return nil
}

func readOnly(mount string) error {
	return os.NewSyscallError("mount_setattr",
		unix.MountSetattr(unix.AT_FDCWD, mount, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
}

// pivot makes the image the root. What is written to it stays in memory, and counts towards the container's limit.
func pivot(s Spec) error {
	const flags = unix.MS_NODEV | unix.MS_NOSUID | unix.MS_NOEXEC
	if err := unix.Mount("tmpfs", s.Dir, "tmpfs", flags, "mode=755"); err != nil {
		return os.NewSyscallError("mounting a tmpfs", err)
	}
	if err := errors.Join(os.Chdir(s.Dir), os.MkdirAll("upper/tmp", 0o755), os.Chmod("upper/tmp", os.ModeSticky|0o777),
		os.Mkdir("work", 0o755), os.Mkdir("root", 0o755)); err != nil {
		return err
	}
	if err := unix.Mount("overlay", "root", "overlay", flags, "upperdir=upper,workdir=work,lowerdir="+s.Root); err != nil {
		return fmt.Errorf("mounting the image: %w: the kernel needs overlayfs", err)
	}
	if err := os.Chdir("root"); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	return errors.Join(os.NewSyscallError("unmounting the host's root", unix.Unmount(".", unix.MNT_DETACH)), os.Chdir("/"))
}

// dropPrivileges leaves every thread with no capability and no way to one. The process ends with its parent.
func dropPrivileges(uid, gid int, groups []int) error {
	prctl := func(option, argument uintptr) syscall.Errno {
		_, _, errno := syscall.AllThreadsSyscall6(syscall.SYS_PRCTL, option, argument, 0, 0, 0, 0)
		return errno
	}
	for capability := uintptr(0); ; capability++ {
		if errno := prctl(unix.PR_CAPBSET_DROP, capability); errno == unix.EINVAL {
			break
		} else if errno == unix.ENOTSUP { // Go does not know the threads that C may have started
			return errors.New("a lite that is built with cgo cannot confine WebAssembly: use a release, or build it with CGO_ENABLED=0")
		} else if errno != 0 {
			return os.NewSyscallError("dropping capabilities", errno)
		}
	}
	if errno := prctl(unix.PR_SET_NO_NEW_PRIVS, 1); errno != 0 {
		return os.NewSyscallError("setting no_new_privs", errno)
	}
	if err := cmp.Or(syscall.Setgroups(groups), syscall.Setresgid(gid, gid, gid), syscall.Setresuid(uid, uid, uid)); err != nil {
		return fmt.Errorf("becoming user %d: %w", uid, err)
	}
	// A change of user clears this, so it comes last.
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0))
}
