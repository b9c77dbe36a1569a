package bundle

import (
	"archive/tar"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/oci"
)

// infoFile is where `lite manifests push` describes a bundle inside its archive.
const infoFile = ".lite-bundle.json"

const keepFree = 16 << 20

// roomIn is how much a bundle may write. It must not fill the disk, even for a moment: the datastore is on it too.
func roomIn(dir string) int64 {
	if space, err := hostfs.SpaceOf(dir); err == nil && space.Total > 0 {
		return max(0, space.Writable-keepFree)
	}
	return MaxUnpacked
}

func noRoomIn(dir string) error {
	return diskError{fmt.Errorf("it would leave less than %d MiB free in %s: make room there", keepFree>>20, dir)}
}

// unpacker writes files below dir, within the limits of one bundle.
type unpacker struct {
	dir   string
	size  int64
	files int
}

// diskError tells a failure to write from one to read.
type diskError struct{ error }

func (e diskError) Unwrap() error { return e.error }

func write(f *os.File, content io.Reader) (int64, error) {
	n, err := io.Copy(struct{ io.Writer }{f}, content) // the file's own ReadFrom would call every error one of writing
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Op == "write" {
		err = diskError{err}
	}
	return n, err
}

// place counts an entry, and returns its path.
func (u *unpacker) place(name string) (string, error) {
	if u.files++; u.files > MaxFiles {
		return "", Refusef("it has more than the %d files that a bundle may have", MaxFiles)
	} else if !filepath.IsLocal(name) {
		return "", Refusef("the path %.200q leads out of the bundle: pack it from inside its directory", name)
	}
	return filepath.Join(u.dir, name), nil
}

func (u *unpacker) file(name string, content io.Reader) error {
	path, err := u.place(name)
	if err != nil {
		return err
	}
	room := roomIn(u.dir)
	var f *os.File
	if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
		f, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	if errors.Is(err, fs.ErrExist) || errors.Is(err, syscall.ENOTDIR) {
		return Refusef("it has %.200q twice", name)
	} else if err != nil {
		return diskError{err}
	}
	n, err := write(f, io.LimitReader(content, min(room, MaxUnpacked-u.size)+1))
	if closeErr := f.Close(); closeErr != nil {
		return diskError{closeErr}
	}
	if u.size += n; u.size > MaxUnpacked {
		return errUnpackedTooLarge
	} else if n > room {
		return noRoomIn(filepath.Dir(u.dir))
	}
	return err
}

var errUnpackedTooLarge = Refusef("unpacked, it is larger than the %d MiB that a bundle may have", MaxUnpacked>>20)

func (u *unpacker) archive(content io.Reader) error {
	return eachEntry(content, func(header *tar.Header, content io.Reader) error {
		switch header.Typeflag {
		case tar.TypeReg:
			return u.file(header.Name, content)
		case tar.TypeDir, tar.TypeXGlobalHeader:
			_, err := u.place(header.Name)
			return err
		}
		return Refusef("%.200q is a link or a special file: pack it with `tar --dereference --hard-dereference`", header.Name)
	})
}

// eachEntry reads an archive to its very end, where it shows whether it is whole.
func eachEntry(content io.Reader, use func(*tar.Header, io.Reader) error) error {
	err := oci.Decompress(content, func(stream io.Reader) error {
		// Each file has a header, padding and perhaps an extended header.
		limited := &io.LimitedReader{R: stream, N: MaxUnpacked + MaxFiles*4096}
		for entries := tar.NewReader(limited); ; {
			before := limited.N
			header, err := entries.Next()
			switch {
			case err == nil:
				err = use(header, entries)
			case err == io.EOF && before-limited.N < 1024:
				return errors.New("it has no end marker") // which Go's reader forgives
			case err == io.EOF:
				if _, err = io.Copy(io.Discard, limited); err == nil && limited.N > 0 {
					return nil
				}
			}
			if limited.N <= 0 {
				return errUnpackedTooLarge
			} else if err != nil {
				return err
			}
		}
	})
	if err == nil || IsRefusal(err) || errors.As(err, new(diskError)) {
		return err
	}
	return Refusef("it is not a whole tar archive (%v): publish it again", cmp.Or(errors.Unwrap(err), err))
}

// describeArchive reads the infoFile. An archive without one is as new as its newest entry.
func describeArchive(content io.Reader) (Info, error) {
	info, described := Info{Rollout: 100}, false
	err := eachEntry(content, func(header *tar.Header, content io.Reader) error {
		if path.Clean(header.Name) == infoFile {
			described = true
			if json.NewDecoder(io.LimitReader(content, maxDocument)).Decode(&info) != nil {
				return Refusef("its %s is damaged", infoFile)
			}
		} else if !described && header.ModTime.After(info.Created) {
			info.Created = header.ModTime.UTC()
		}
		_, err := io.Copy(io.Discard, content)
		return err
	})
	return Info{Created: info.Created, Revision: info.Revision, Rollout: info.Rollout}, err
}

// Unpack fills an empty directory from an archive.
func Unpack(content io.Reader, dir string) error { return (&unpacker{dir: dir}).archive(content) }
