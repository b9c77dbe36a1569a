package storage

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/lite/lite/pkg/atomicfile"
)

// roots lists the storage directories: the present one, and each earlier one that has had a volume.
func (p *Provisioner) roots() []string {
	if known := p.knownRoots.Load(); known != nil {
		return *known
	}
	recorded, _ := os.ReadFile(p.RootsFile) // usually there is none
	roots := []string{p.Dir}
	for root := range strings.SplitSeq(string(recorded), "\n") {
		if filepath.IsAbs(root) && !slices.Contains(roots, root) {
			roots = append(roots, root)
		}
	}
	p.knownRoots.CompareAndSwap(nil, &roots)
	return *p.knownRoots.Load()
}

// learnRoots records where the volumes are. They stay there when the settings change, and so does their trash.
func (p *Provisioner) learnRoots(volumes []*corev1.PersistentVolume) error {
	known := p.roots()
	roots := slices.Clone(known)
	for _, v := range volumes {
		if root := directoryOf(v).root(); isProvisioned(v) && !slices.Contains(roots, root) {
			roots = append(roots, root)
		}
	}
	if len(roots) > len(known) {
		p.knownRoots.Store(&roots)
		p.trash, p.recorded = readTrash(roots), false
	}
	if p.recorded || len(volumes) == 0 {
		return nil
	}
	err := atomicfile.MkdirAll(filepath.Dir(p.RootsFile), 0o700)
	if err == nil {
		err = atomicfile.Write(p.RootsFile, []byte(strings.Join(roots, "\n")+"\n"), 0o600)
	}
	p.recorded = err == nil
	return err
}

// isProvisioned reports whether a volume's directory is one of lite's making, and so lite's to move.
func isProvisioned(v *corev1.PersistentVolume) bool {
	dir := directoryOf(v)
	return strings.HasPrefix(v.Name, "pvc-") && dir.id() == v.Name && dir.claim() != ""
}
