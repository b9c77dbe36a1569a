package oci

import (
	"io/fs"
	"os"
	"path"
	"strings"
)

// Modules lists the .wasm files at any depth of a directory, but for hidden ones, relative to it.
func Modules(dir string) (files []string) {
	// What cannot be read has none.
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch hidden := name != "." && strings.HasPrefix(path.Base(name), "."); {
		case err != nil:
		case hidden && entry.IsDir():
			return fs.SkipDir
		case !hidden && entry.Type().IsRegular() && strings.EqualFold(path.Ext(name), ".wasm"):
			files = append(files, name)
		}
		return nil
	})
	return files
}
