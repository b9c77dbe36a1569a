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
	"strings"
	"sync"
	"syscall"

	"github.com/lite/lite/pkg/controllers/manifests/parse"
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

// File is a manifest file, a kustomization, or something in the way of one.
type File struct {
	// Path is relative to the directory, with forward slashes.
	Path string
	// Skipped means that a NAME.skip marker freezes it.
	Skipped bool
	// Included means that a kustomization uses it, so it is not applied by itself.
	Included bool
	*Content
}

// Covers reports whether objects that came from the file at rel are this
// file's. It may stand for a whole folder.
func (f File) Covers(rel string) bool {
	scope := f.Path
	if isKustomization(path.Base(scope)) {
		scope = path.Dir(scope)
	}
	return scope == "." || rel == scope || strings.HasPrefix(rel, scope+"/")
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

	// name is the path of a plain file on disk.
	name   string
	mu     sync.Mutex
	bodies [][]byte
	reload func() ([]parse.Object, []*parse.Error)
}

func newContent(objects []parse.Object, faults []*parse.Error) *Content {
	c := &Content{Objects: objects, Errors: faults, Opaque: len(faults) > 0}
	for i := range objects {
		c.bodies = append(c.bodies, objects[i].JSON)
		objects[i].JSON = nil
	}
	return c
}

func fault(opaque bool, format string, args ...any) *Content {
	return &Content{Errors: []*parse.Error{{Message: fmt.Sprintf(format, args...)}}, Opaque: opaque}
}

// ErrChanged means that a file is no longer as it was read.
var ErrChanged = errors.New("the file changed while it was being applied")

// Body returns the JSON of Objects[i], reading the file again after Forget.
func (c *Content) Body(i int) ([]byte, error) {
	if bodies := c.cached(); bodies != nil {
		return bodies[i], nil
	}
	rereading.Lock()
	defer rereading.Unlock()
	bodies := c.cached()
	if bodies != nil {
		return bodies[i], nil
	}
	objects, _ := c.reload()
	if len(objects) != len(c.Objects) {
		return nil, ErrChanged
	}
	for j, object := range objects {
		if object.Hash != c.Objects[j].Hash {
			return nil, ErrChanged
		}
		bodies = append(bodies, object.JSON)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bodies = bodies
	return bodies[i], nil
}

// rereading lets one file at a time be read again, which bounds memory, and
// makes several objects of one file share a read.
var rereading sync.Mutex

func (c *Content) cached() [][]byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bodies
}

// Locate returns the line of a field of Objects[i], or else the object's.
func (c *Content) Locate(i int, field string) int {
	if c.name == "" || field == "" {
		return c.Objects[i].Line
	}
	rereading.Lock()
	defer rereading.Unlock()
	data, _ := readFile(c.name) // Without the text, the object's line will do.
	return parse.Locate(data, c.Objects[i].Line, field)
}

// Forget frees the objects' JSON, which is needed again only to repair drift.
func (c *Content) Forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reload != nil {
		c.bodies = nil
	}
}

// FromBytes returns the content of a file that is already in memory.
func FromBytes(data []byte) *Content {
	if len(data) == 0 {
		return &Content{Empty: true, Opaque: true}
	}
	return newContent(parse.File(data))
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

func readFile(name string) ([]byte, error) {
	file, size, err := open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data := make([]byte, size+1)
	n, err := io.ReadFull(file, data)
	switch {
	case err == nil:
		return nil, errors.New("the file grew while it was being read")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return data[:n], nil
	}
	return nil, err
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
	var pathErr *fs.PathError
	if errors.As(err, &pathErr) {
		return pathErr.Err
	}
	return err
}
