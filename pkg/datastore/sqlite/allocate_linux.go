package sqlite

import (
	"os"

	"golang.org/x/sys/unix"
)

// allocate takes blocks for a part of a file, and writes none of them.
func allocate(f *os.File, offset, n int64, keepSize bool) error {
	var mode uint32
	if keepSize {
		mode = unix.FALLOC_FL_KEEP_SIZE
	}
	for {
		if err := unix.Fallocate(int(f.Fd()), mode, offset, n); err != unix.EINTR {
			return os.NewSyscallError("fallocate", err)
		}
	}
}
