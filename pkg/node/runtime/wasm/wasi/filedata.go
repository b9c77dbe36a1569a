//go:build linux

package wasi

import (
	"io"

	"golang.org/x/sys/unix"
)

// cursor reads or writes a file from an offset. It has a descriptor of its own, as a stream may outlive its file's.
type cursor struct {
	fd     int
	offset int64
	flags  int
}

func (c *cursor) Read(p []byte) (int, error) {
	n, err := unix.Pread(c.fd, p, c.offset)
	if n == 0 && err == nil {
		err = io.EOF
	}
	c.offset += int64(max(n, 0))
	return max(n, 0), err
}

func (c *cursor) Write(p []byte) (written int, err error) {
	for written < len(p) {
		n, err := unix.Pwritev2(c.fd, [][]byte{p[written:]}, c.offset, c.flags)
		if err != nil {
			return written, err
		}
		written, c.offset = written+n, c.offset+int64(n)
	}
	return written, nil
}

func (c *cursor) close() { _ = unix.Close(c.fd) }

func (d *descriptor) newCursor(right uint32, offset uint64, flags int) (*cursor, fileError) {
	if stat, _ := d.stat(); stat.Type == "directory" || d.flags&right == 0 {
		return nil, "bad-descriptor"
	}
	fd, err := unix.FcntlInt(uintptr(d.fd), unix.F_DUPFD_CLOEXEC, 0)
	return &cursor{fd, int64(offset), flags}, fileErrorOf(err)
}

func (d *descriptor) readViaStream(offset uint64) (*inputStream, fileError) {
	c, err := d.newCursor(mayRead, offset, 0)
	if err != "" {
		return nil, err
	}
	return &inputStream{host: d.host, from: c, direct: true, release: c.close}, ""
}

func (d *descriptor) writeViaStream(offset uint64) (*outputStream, fileError) {
	return d.output(offset, 0)
}

func (d *descriptor) output(offset uint64, flags int) (*outputStream, fileError) {
	c, err := d.newCursor(mayWrite, offset, flags)
	if err != "" {
		return nil, err
	}
	return d.host.directOutput(c, c.close), ""
}

type readResult struct {
	Data  []byte
	AtEnd bool
}

func (d *descriptor) read(length, offset uint64) (readResult, fileError) {
	data := make([]byte, min(length, 16*chunk))
	n, err := unix.Pread(d.fd, data, int64(offset))
	return readResult{data[:max(n, 0)], n == 0 && length > 0}, fileErrorOf(err)
}

func (d *descriptor) write(data []byte, offset uint64) (uint64, fileError) {
	n, err := unix.Pwrite(d.fd, data, int64(offset))
	return uint64(n), fileErrorOf(err)
}
