// Package source reads manifests directories and watches them for changes.
package source

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/manifest/parse"
)

// Bundled is the Path of the directory of objects that ship in the binary.
const Bundled = "bundled"

// Dir is a manifests directory at one moment.
type Dir struct {
	Path string
	// Err is set when the directory itself cannot be read.
	Err error
	// ID tells this directory from another that later has the same path.
	ID ID
	// Mounts are the mount points on which its content depends.
	Mounts []string
	Files  []File
}

// File is a manifest file, a kustomization, a chart, or something in the way of one.
type File struct {
	// Path is relative to the directory, with forward slashes.
	Path string
	// Skipped means that a NAME.skip marker freezes it.
	Skipped bool
	// Included means that a kustomization or a HelmChart uses it, so it is not applied by itself.
	Included bool
	// Writing means that a program has it open for writing. Content is then what it held before, if anything.
	Writing bool
	*Content
}

// Covers reports whether objects that came from the file at rel are this
// file's. It may stand for a whole folder.
func (f File) Covers(rel string) bool {
	scope := f.Path
	if isKustomization(path.Base(scope)) || f.Chart != "" && !isArchive(scope) {
		scope = path.Dir(scope)
	}
	return scope == "." || hostfs.Within(rel, scope)
}

// Content is what a file held when it was read. It does not change: a changed
// file gets a new one.
type Content struct {
	// Objects have no JSON: see Body.
	Objects []parse.Object
	Errors  []*parse.Error
	// Empty means zero bytes long, which is how a copy looks at its start.
	Empty bool
	// Opaque means that any object might be in the file without lite seeing it.
	Opaque bool
	// Encrypted means that any of its values may be a secret, whatever the kind.
	Encrypted bool

	// Chart is the path of the archive or the folder, if it is a chart. Its one object is then the HelmChart for that.
	Chart string

	// EndSigns counts the signs that it may be cut off. Some editors leave one in every file, so only a rise means much.
	EndSigns int
	// Abandoned means that its writer stalled, and then went away.
	Abandoned bool
	// LastCutInput is the path of the input with such signs that was written last.
	LastCutInput string
	// Size is in bytes, of all inputs together.
	Size int64

	// name is the path of a plain file on disk.
	name string
	// reread returns the objects from a line on. Without it, all bodies stay in memory.
	reread func(line int) []parse.Object
	// bodies holds JSON by hash, of cached bytes in all. The cache's lock guards them.
	bodies map[string][]byte
	cached int
}

// fill takes the outcome of parsing.
func (c *Content) fill(objects []parse.Object, faults []*parse.Error) *Content {
	c.Objects, c.Errors, c.Opaque = objects, faults, len(faults) > 0
	bodyCache.Lock()
	defer bodyCache.Unlock()
	c.keep(objects)
	return c
}

func fault(opaque bool, format string, args ...any) *Content {
	return &Content{Errors: []*parse.Error{{Message: fmt.Sprintf(format, args...)}}, Opaque: opaque}
}

// Locate returns the line of a field of Objects[i], or else the object's.
func (c *Content) Locate(i int, field string) int {
	if c.name == "" || field == "" {
		return c.Objects[i].Line
	}
	file, _, err := open(c.name)
	if err != nil {
		return c.Objects[i].Line
	}
	defer func() { _ = file.Close() }()
	return parse.Locate(file, c.Objects[i].Line, field)
}

// FromBytes returns the content of a file that is already in memory.
func FromBytes(data []byte) *Content {
	if len(data) == 0 {
		return &Content{Empty: true, Opaque: true}
	}
	return new(Content).fill(parse.File(data))
}

// ReadFS reads the objects that ship in the binary. fsys may be nil.
func ReadFS(fsys fs.FS) (Dir, error) {
	dir := Dir{Path: Bundled}
	if fsys == nil {
		return dir, nil
	}
	err := fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !isManifest(name) {
			return err
		}
		data, err := fs.ReadFile(fsys, name)
		dir.Files = append(dir.Files, File{Path: name, Content: FromBytes(data)})
		return err
	})
	return dir, err
}

var errNotRegular = errors.New("not a regular file")

// open opens a regular file of an acceptable size. It does not block on a FIFO
// or touch a device.
func open(name string) (*os.File, int64, error) {
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return nil, 0, err
	case !info.Mode().IsRegular():
		return nil, 0, errNotRegular
	case info.Size() > parse.MaxFileSize:
		return nil, 0, parse.ErrTooLarge
	}
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	return file, info.Size(), err
}

type digest [sha256.Size]byte

// digestOf hashes a file without holding it in memory. An unreadable file has
// the zero digest.
func digestOf(name string) (sum digest) {
	file, _, err := open(name)
	if err != nil {
		return sum
	}
	defer func() { _ = file.Close() }()
	hash := sha256.New()
	if _, err := io.Copy(hash, io.LimitReader(file, parse.MaxFileSize+1)); err == nil {
		hash.Sum(sum[:0])
	}
	return sum
}

// cause strips the operation and path from an error that is shown with its file.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
