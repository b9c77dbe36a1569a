package backup

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"filippo.io/age"

	"github.com/lite/lite/pkg/backup/s3"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datadir"
)

// Archive is one that can be read more than once.
type Archive struct {
	Name string
	// open returns its gzipped content, from the start.
	open func(context.Context) (io.Reader, error)
	file *os.File

	// These are set once the head's checksums hold.
	header Header
	size   int64
}

// OpenFile keeps the file open until Close, so that it can be read whichever user the process then acts as.
func OpenFile(path string, identities []age.Identity) (*Archive, error) {
	// Opening a pipe would block.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("cannot use %s: it is not a regular file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", path, err)
	}
	return &Archive{Name: path, file: f, open: func(context.Context) (io.Reader, error) {
		return decrypt(io.NewSectionReader(f, 0, math.MaxInt64), identities)
	}}, nil
}

// OpenS3 finds the backup that the settings' bucket and folder lead to.
func OpenS3(ctx context.Context, settings config.S3, identities []age.Identity) (*Archive, error) {
	bucket, err := s3.Open(settings)
	if err != nil {
		return nil, err
	}
	index, err := bucket.Find(ctx)
	if err != nil {
		return nil, err
	}
	return &Archive{Name: index.URL, open: func(ctx context.Context) (io.Reader, error) {
		return bucket.Read(ctx, index, func(chunk io.Reader) (io.Reader, error) {
			// Whoever can write to the bucket can make a chunk, but should at least need the public key.
			plain, err := age.Decrypt(chunk, identities...)
			if len(identities) == 0 || errors.As(err, new(*age.NoIdentityMatchError)) {
				return nil, errEncrypted
			}
			return plain, err
		}), nil
	}}, nil
}

// Close ends the use of it.
func (a *Archive) Close() {
	if a.file != nil {
		_ = a.file.Close() // it was only read
	}
}

func (a *Archive) read(ctx context.Context, use func(*archiveReader) error) error {
	content, err := a.open(ctx)
	if err != nil {
		return err
	}
	r, err := newArchiveReader(content)
	if err != nil {
		return err
	}
	return use(r)
}

func (a *Archive) unusable(err error) error {
	if err != nil {
		return fmt.Errorf("cannot use %s: %w", a.Name, err)
	}
	return nil
}

// checkHead checks all but the whole directories against the checksums, once.
func (a *Archive) checkHead(ctx context.Context) error {
	if a.header.Format != 0 {
		return nil
	}
	return a.check(ctx, func(*archiveReader) error { return nil })
}

func (a *Archive) check(ctx context.Context, rest func(*archiveReader) error) error {
	return a.unusable(a.read(ctx, func(r *archiveReader) error {
		var size int64
		if err := r.walk(ctx, func(_ string, n int64, _ io.Reader) error { size += n; return nil }); err != nil {
			return err
		}
		a.header, a.size = r.header, size
		return rest(r)
	}))
}

// Verify checks the whole archive against its checksums, and writes nothing.
func (a *Archive) Verify(ctx context.Context) (c Copy, err error) {
	err = a.check(ctx, func(r *archiveReader) error {
		c, err = r.walkDirectories(ctx, func(*tar.Header, io.Reader) error { return nil })
		return err
	})
	return c, err
}

// withOwn opens one of a data directory's own archives.
func withOwn(path string, dir datadir.Dir, use func(*Archive) error) error {
	archive, err := OpenFile(path, OwnIdentities(dir))
	if err != nil {
		return err
	}
	defer archive.Close()
	return use(archive)
}

func verifyOwn(ctx context.Context, path string, dir datadir.Dir) error {
	return withOwn(path, dir, func(a *Archive) error {
		_, err := a.Verify(ctx)
		return err
	})
}
