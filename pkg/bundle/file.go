package bundle

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/opencontainers/go-digest"
)

// ErrNoFile is normal for a stick that is not plugged in.
var ErrNoFile = errors.New("there is no such file")

// file is an archive on this machine.
type file struct {
	path, scratch string
	// digest is that of the file when it was last as seen.
	seen   fs.FileInfo
	digest digest.Digest
}

func (f *file) Poll(_ context.Context, fresh bool) (Offer, error) {
	info, err := os.Stat(f.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		f.seen = nil
		return nil, ErrNoFile
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, Refusef("it is not a file: name an archive, or give a directory as manifests-dir")
	case info.Size() > MaxPacked:
		return nil, errTooLarge
	}
	a := &archive{
		digest: f.digest, scratch: f.scratch,
		open:      func(context.Context) (io.ReadCloser, error) { return os.Open(f.path) },
		signature: func(context.Context) ([]byte, error) { return ReadSignature(f.path) },
	}
	if !fresh && f.seen != nil && os.SameFile(info, f.seen) && info.Size() == f.seen.Size() && info.ModTime().Equal(f.seen.ModTime()) {
		return a, nil
	}
	content, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = content.Close() }()
	if err := a.read(content, false); err != nil {
		return nil, err
	}
	f.seen, f.digest = info, a.digest
	return a, nil
}

// ReadSignature reads the signature beside an archive.
func ReadSignature(archive string) ([]byte, error) {
	f, err := os.OpenFile(archive+SignatureSuffix, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, maxDocument))
}
