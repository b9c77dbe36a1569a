package storage

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/wellknown"
)

// directory holds a volume's data. Its name is ID_NAMESPACE_CLAIM, for whoever looks for that data.
// The ID is the volume's name, or in the trash a short one of its own.
type directory string

func (d directory) id() string {
	id, _, _ := strings.Cut(filepath.Base(string(d)), "_")
	return id
}

// claim is as wellknown.ClaimLabel writes it.
func (d directory) claim() string {
	_, claim, _ := strings.Cut(filepath.Base(string(d)), "_")
	return claim
}

// claimName has the form NAMESPACE/NAME.
func (d directory) claimName() string { return strings.Replace(d.claim(), "_", "/", 1) }

// root is the storage directory that it is in, or in whose trash it is.
func (d directory) root() string {
	return strings.TrimSuffix(filepath.Dir(string(d)), string(filepath.Separator)+trashName)
}

func directoryIn(parent, id, claim string) directory {
	return directory(filepath.Join(parent, id+"_"+claim))
}

func directoryOf(v *corev1.PersistentVolume) directory {
	return directory(filepath.Clean(v.Spec.Local.Path))
}

func claimOf(v *corev1.PersistentVolume) string {
	if ref := v.Spec.ClaimRef; ref != nil {
		return wellknown.ClaimLabel(ref.Namespace, ref.Name)
	}
	return ""
}

// directoriesIn lists those whose names start with prefix. An unreadable parent has none.
func directoriesIn(parent, prefix string) (dirs []directory) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), prefix) && strings.Contains(entry.Name(), "_") {
			dirs = append(dirs, directory(filepath.Join(parent, entry.Name())))
		}
	}
	return dirs
}

func (d directory) missing() bool {
	_, err := os.Lstat(string(d))
	return errors.Is(err, fs.ErrNotExist)
}

// empty is false for one that cannot be read.
func (d directory) empty() bool {
	f, err := os.Open(string(d))
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	_, err = f.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// moveTo renames the directory so that a power cut cannot undo it.
func (d directory) moveTo(target directory) error {
	return atomicfile.Rename(string(d), string(target))
}

// usage returns the bytes that the directory takes on its disk, as far as it can be read.
func (d directory) usage() (bytes int64) {
	linked := sets.New[uint64]()
	_ = filepath.WalkDir(string(d), func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			stat := info.Sys().(*syscall.Stat_t)
			if !linked.Has(stat.Ino) {
				bytes += stat.Blocks * 512
			}
			if stat.Nlink > 1 && !entry.IsDir() {
				linked.Insert(stat.Ino)
			}
		}
		return nil
	})
	return bytes
}
