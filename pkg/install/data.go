package install

import (
	"os"
	"path/filepath"
	"slices"
)

// formatFile shows that a server has used a directory.
const formatFile = "format"

var dataNames = []string{
	formatFile, "lock", "db", "pki", "kubeconfig", "manifests", "backups", "volume-plugins",
	"datastore.json", "last-run.json", "last-error", "restored", "replaced", "other-manifests",
	"restore.tmp", ".probe.tmp",
}

// isData reports whether lite writes an entry of this name to a data directory.
func isData(name string) bool {
	return slices.ContainsFunc(dataNames, func(own string) bool { return name == own || name == "."+own+".tmp" })
}

func hasData(dir string) bool { return exists(filepath.Join(dir, formatFile)) }

// purgeData deletes lite's entries of a data directory, and the directory
// unless it is a mount point. It returns what is left, and why.
func purgeData(dir string) (left []string, err error) {
	if !exists(dir) {
		return nil, nil
	}
	top, err := openTree(dir)
	if err != nil {
		return nil, err
	}
	defer top.close()
	used := hasData(dir)
	// The format goes last, so that an interrupted purge can be repeated.
	if err := top.remove(func(name string) bool { return used && isData(name) && name != formatFile }); err != nil {
		return nil, err
	}
	if err := top.remove(func(name string) bool { return name == formatFile }); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); name != "lost+found" && (!used || !isData(name)) {
			top.leave(name, "which lite did not write")
		}
	}
	removeIfEmpty(dir)
	return *top.left, err
}
