// Package atomicfile writes files so that a crash or a power cut leaves either
// the old content or the new, never a part.
package atomicfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/lite/lite/pkg/hostfs"
)

// Throwaway turns syncing off, for a process whose files need not outlast a power cut. Set it before the first write.
var Throwaway bool

func syncFile(f *os.File) error {
	if Throwaway {
		return nil
	}
	return f.Sync()
}

// Write replaces the file at path and syncs it and its directory. A file that
// already has this content and mode is left alone, which spares flash.
func Write(path string, data []byte, mode fs.FileMode) error {
	if unchanged(path, data, mode) {
		return nil
	}
	return WriteFrom(path, bytes.NewReader(data), mode)
}

// WriteJSON is Write for a value's JSON, in a file that only its owner may read.
func WriteJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return Write(path, data, 0o600)
}

// WriteFrom is Write for content that is too large to hold in memory.
func WriteFrom(path string, content io.Reader, mode fs.FileMode) error {
	// The name is fixed so that the next write clears what a crash left.
	temp := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".tmp")
	if err := hostfs.Remove(temp); err != nil {
		return err
	}
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return Commit(f, path, content, mode)
}

// Commit fills a temporary file, and gives it the place of path. After a failure the temporary file is gone.
func Commit(temp *os.File, path string, content io.Reader, mode fs.FileMode) error {
	_, err := io.Copy(temp, content)
	err = errors.Join(err, temp.Chmod(mode), syncFile(temp), temp.Close())
	if err == nil {
		err = Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}

// Rename is os.Rename that outlasts a power cut.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	if filepath.Dir(from) == filepath.Dir(to) {
		return Sync(filepath.Dir(to))
	}
	return errors.Join(Sync(filepath.Dir(to)), Sync(filepath.Dir(from)))
}

func unchanged(path string, data []byte, mode fs.FileMode) bool {
	info, err := os.Lstat(path)
	if err != nil || info.Mode() != mode || info.Size() != int64(len(data)) {
		return false
	}
	old, err := os.ReadFile(path)
	return err == nil && bytes.Equal(old, data)
}

// MkdirAll is os.MkdirAll for directories that must outlast a power cut.
func MkdirAll(path string, mode fs.FileMode) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil
	}
	parent := filepath.Dir(path)
	if parent != path {
		if err := MkdirAll(parent, mode); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(path, mode); err != nil {
		return err
	}
	return Sync(parent)
}

// Sync makes a file's content durable, or the creations, renames and removals in a directory.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(syncFile(f), f.Close())
}
