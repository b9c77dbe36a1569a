package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/ioerr"
)

// ErrLocked is wrapped by Lock's error when another process has the directory.
var ErrLocked = errors.New("in use by another lite")

// Lock is one process's sole use of a data directory. It is a POSIX record
// lock, so it ends with the process and can be queried without being taken.
// The holder must not open the lock file again: closing it would unlock.
type Lock struct{ file *os.File }

// Lock creates the directory if need be, checks its format and takes it.
func (d Dir) Lock() (*Lock, error) {
	if err := atomicfile.MkdirAll(string(d), 0o700); err != nil {
		return nil, d.unusable(err)
	}
	if err := d.CheckFormat(); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(d.lockFile(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, d.unusable(err)
	}
	if err := unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		_ = file.Close()
		if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES) {
			return nil, d.unusable(fmt.Errorf("locking: %w", err))
		}
		holder := ""
		if pid, _, _ := d.Holder(); pid > 0 {
			holder = fmt.Sprintf(" (process %d)", pid)
		}
		return nil, fmt.Errorf("data directory %s is %w%s: stop it or pass another --data-dir", d, ErrLocked, holder)
	}
	if err := errors.Join(unix.Access(string(d), unix.W_OK), d.makePrivate()); err != nil {
		_ = file.Close()
		return nil, d.unusable(err)
	}
	// An older format stays until its data has been backed up.
	if _, err := os.Lstat(d.formatFile()); errors.Is(err, fs.ErrNotExist) {
		if err := d.Stamp(); err != nil {
			_ = file.Close()
			return nil, d.unusable(err)
		}
	}
	return &Lock{file}, nil
}

// Unlock gives the directory up.
func (l *Lock) Unlock() error { return l.file.Close() }

// Holder reports whether another process has the directory. Its pid is 0 if
// it lives in another PID namespace.
func (d Dir) Holder() (pid int, held bool, err error) {
	file, err := os.Open(d.lockFile())
	if errors.Is(err, fs.ErrNotExist) {
		return 0, false, nil
	}
	if err != nil {
		return 0, false, fmt.Errorf("cannot read data directory %s: %w: use sudo, run as its owner, or pass another --data-dir", d, err)
	}
	defer func() { _ = file.Close() }()
	query := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(file.Fd(), unix.F_GETLK, &query); err != nil {
		return 0, false, fmt.Errorf("querying %s: %w", d.lockFile(), err)
	}
	return int(query.Pid), query.Type != unix.F_UNLCK, nil
}

// makePrivate sets the mode to 0700, unless the directory also holds other
// people's files: --data-dir=/var/lib must not lock a whole system out. Keys
// and the database are in private subdirectories either way.
func (d Dir) makePrivate() error {
	info, err := os.Stat(string(d))
	if err != nil || info.Mode().Perm() == 0o700 || info.Mode()&fs.ModeSticky != 0 {
		return err
	}
	entries, err := os.ReadDir(string(d))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !IsOwn(entry.Name()) && entry.Name() != "lost+found" {
			return nil
		}
	}
	// A volume that is writable but owned by someone else keeps its mode.
	if err := os.Chmod(string(d), 0o700); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

func (d Dir) unusable(err error) error {
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.EIO) {
		return fmt.Errorf("cannot use data directory %s: %w", d, ioerr.Explain(err))
	}
	return fmt.Errorf("cannot use data directory %s: %w: make it a writable directory or pass another --data-dir", d, err)
}
