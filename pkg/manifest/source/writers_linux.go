package source

import (
	"bytes"
	"encoding/binary"
	"errors"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// openForWriting asks the kernel, which refuses a read lease on a file that has a writer. It answers only the file's
// owner and root, and network file systems refuse for reasons of their own.
func openForWriting(name string) (isOpen, certain bool) {
	file, _, err := open(name)
	if err != nil {
		return false, true
	}
	// Closing ends the lease.
	defer func() { _ = file.Close() }()
	var fs unix.Statfs_t
	remote := []uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC}
	if unix.Fstatfs(int(file.Fd()), &fs) != nil || slices.Contains(remote, uint32(fs.Type)) {
		return false, false
	}
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	isOpen = errors.Is(err, unix.EAGAIN)
	return isOpen, isOpen || err == nil
}

// closeEvents follows writes and the closes that end them, which fsnotify does not report. The kernel queues the events
// until they are asked for. A nil one knows of no writes.
type closeEvents struct {
	fd      int
	dirs    map[int32]string
	written map[string]bool
}

func newCloseEvents() *closeEvents {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil
	}
	return &closeEvents{fd: fd, dirs: map[int32]string{}, written: map[string]bool{}}
}

func (e *closeEvents) close() {
	if e != nil {
		_ = unix.Close(e.fd)
	}
}

func (e *closeEvents) watch(dir string) {
	if e == nil {
		return
	}
	const mask = unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_EXCL_UNLINK
	// The watcher tells of a directory that cannot be watched.
	if id, err := unix.InotifyAddWatch(e.fd, dir, mask); err == nil {
		e.dirs[int32(id)] = dir
	}
}

func (e *closeEvents) unwatch(dir string) {
	if e == nil {
		return
	}
	for id, watched := range e.dirs {
		if watched == dir {
			_, _ = unix.InotifyRmWatch(e.fd, uint32(id)) // Fails only if the watch has already ended.
			delete(e.dirs, id)
		}
	}
}

func (e *closeEvents) unclosed(real string) bool {
	if e == nil {
		return false
	}
	var buffer [4096]byte
	for {
		n, err := unix.Read(e.fd, buffer[:])
		if err != nil || n <= 0 {
			return e.written[real]
		}
		for rest := buffer[:n]; len(rest) > 0; {
			var event unix.InotifyEvent
			head, _ := binary.Decode(rest, binary.NativeEndian, &event) // The kernel returns whole events.
			name := filepath.Join(e.dirs[event.Wd], string(bytes.TrimRight(rest[head:head+int(event.Len)], "\x00")))
			rest = rest[head+int(event.Len):]
			switch {
			case event.Mask&unix.IN_Q_OVERFLOW != 0:
				clear(e.written)
			case event.Mask&unix.IN_MODIFY != 0:
				e.written[name] = true
			default:
				delete(e.written, name)
			}
		}
	}
}
