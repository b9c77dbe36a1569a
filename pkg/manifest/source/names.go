package source

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const skipSuffix = ".skip"

// kustomizationNames are the names that kustomize itself looks for.
var kustomizationNames = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

func isKustomization(name string) bool { return slices.Contains(kustomizationNames, name) }

func isManifest(name string) bool {
	switch strings.ToLower(path.Ext(name)) {
	case ".yaml", ".yml", ".json":
		return true
	}
	return false
}

// isIgnored reports whether a name belongs to an editor, a copying tool or the
// file system. That includes the "..data" folders of a mounted ConfigMap.
func isIgnored(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "#") || strings.HasSuffix(name, "~") ||
		slices.Contains([]string{"lost+found", "__MACOSX", "System Volume Information", "$RECYCLE.BIN"}, name)
}

// HasManifests reports whether a directory has a file that would be read.
func HasManifests(dir string) bool {
	entries, _ := os.ReadDir(dir) // one that cannot be read has none
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		name := entry.Name()
		if entry.IsDir() {
			return !isIgnored(name) && HasManifests(filepath.Join(dir, name))
		}
		return !isIgnored(name) && (isManifest(name) || isKustomization(name) || isArchive(name))
	})
}

// IsIgnored reports whether a file or folder of this name is passed over.
func IsIgnored(name string) bool { return isIgnored(name) }
