package sqlite

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/lite/lite/pkg/hostfs"
)

const (
	// reserveName is hidden, so that a restore leaves the file where it is.
	reserveName = ".reserve"
	// reserveBytes holds a whole WAL's worth of new pages, and as much again for what follows.
	reserveBytes = 16 << 20
	// smallLoan is enough for the WAL's index, the markers and an ordinary commit.
	smallLoan = 256 << 10
)

// reserve is a file that holds nothing but room on the database's disk.
type reserve struct {
	path string
	// size is what it holds when it is whole.
	size int64
}

// reserveOf gives a database that is never synced none, as that one is not meant to last.
func reserveOf(o Options) reserve {
	r := reserve{path: filepath.Join(o.Dir, reserveName)}
	if o.Sync != SyncOff {
		r.size = reserveBytes
	}
	if _, total := diskSpace(o.Dir); total > 0 {
		r.size = min(r.size, total/4)
	}
	return r
}

func (r reserve) left() int64 { return fileSize(r.path) }

// release gives up to n bytes back to the file system, and reports whether there were any.
func (r reserve) release(n int64) bool {
	left := r.left()
	return left > 0 && os.Truncate(r.path, max(0, left-n)) == nil
}

// lend hands n bytes to the end of f, and reports whether there were any. Each
// piece is free for only microseconds, as whatever has filled the disk may take it too.
func (r reserve) lend(f *os.File, n int64) (lent bool) {
	const piece = 32 << 10
	info, err := f.Stat()
	if err != nil {
		return false
	}
	for done := int64(0); done < n && r.release(min(piece, wholeBlocks(n-done))); lent = true {
		// Where the file system cannot allocate, the next write races for the room.
		if !diskFull(allocate(f, info.Size()+done, min(piece, n-done), true)) {
			done += piece
		}
	}
	return lent
}

func wholeBlocks(n int64) int64 { return (n + 4095) &^ 4095 }

// fill makes the reserve whole, or as large as it can while it leaves spare bytes free.
func (r reserve) fill(spare int64) error {
	left := r.left()
	n := r.size - left
	if free, total := diskSpace(filepath.Dir(r.path)); total > 0 {
		n = min(n, free-spare)
	}
	if n <= 0 {
		return nil
	}
	f, err := os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err = allocate(f, left, n, false); errors.Is(err, errors.ErrUnsupported) {
		// Zeros would take no room on a file system that compresses.
		_, err = io.CopyN(io.NewOffsetWriter(f, left), rand.Reader, n)
	}
	return errors.Join(err, f.Close())
}

// MakeRoom frees enough of the reserve for a start, if the disk is full. The
// caller keeps other processes out of o.Dir.
func MakeRoom(o Options) {
	if free, total := diskSpace(o.Dir); total > 0 && free < smallLoan {
		reserveOf(o).release(smallLoan - free)
	}
}

// OpenAnyway repeats open while the disk is full, since whatever has filled that may
// take the room for a start before the start does. The caller keeps other processes out of o.Dir.
func OpenAnyway(o Options, open func() (*Store, error)) (*Store, error) {
	MakeRoom(o)
	s, err := open()
	for tries := 0; diskFull(err) && tries < 4 && reserveOf(o).release(smallLoan); tries++ {
		s, err = open()
	}
	return s, err
}

// diskSpace returns what this user can still write. total is zero if the file system does not say.
func diskSpace(dir string) (free, total int64) {
	disk, _ := hostfs.SpaceOf(dir)
	return disk.Writable, disk.Total
}
