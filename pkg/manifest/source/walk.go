package source

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/manifest/chart"
)

// maxLinks is the longest chain of links that is watched, as in the kernel.
const maxLinks = 40

// walk is one scan of one directory.
type walk struct {
	hints
	access          access
	previous, units map[string]*unit
	roots           []string
	dir             Dir
	// seen keeps a folder from being read twice through different links.
	seen map[ID]bool
	// above holds the real paths of the folders being walked.
	above []string
}

func (w *walk) root() {
	w.watchPath(w.dir.Path)
	s, err := stat(w.dir.Path)
	if err == nil && !s.mode.IsDir() {
		err = syscall.ENOTDIR
	}
	if err == nil {
		w.dir.ID = s.id
		real := hostfs.Resolve(w.dir.Path)
		w.addMount(mountPointOf(real))
		err = w.folder(".", real, false)
	}
	w.dir.Err = cause(err)
}

func (w *walk) folder(rel, real string, skipped bool) error {
	w.watch(real, "")
	entries, err := os.ReadDir(real)
	if err != nil {
		return err
	}
	w.above = append(w.above, real)
	defer func() { w.above = w.above[:len(w.above)-1] }()

	names := make(map[string]bool, len(entries))
	for _, entry := range entries {
		names[entry.Name()] = true
	}
	if i := slices.IndexFunc(kustomizationNames, func(name string) bool { return names[name] }); i >= 0 {
		name := kustomizationNames[i]
		w.kustomization(path.Join(rel, name), filepath.Join(real, name), skipped)
		return nil
	}
	if rel != "." && isChartFolder(real) {
		w.chart(rel, real, skipped)
		return nil
	}
	for _, entry := range entries {
		name := entry.Name()
		frozen, isMarker := strings.CutSuffix(name, skipSuffix)
		switch {
		case isIgnored(name), isValuesOfChart(real, name, entries):
		case !isMarker:
			w.entry(entry, path.Join(rel, name), filepath.Join(real, name), skipped || names[name+skipSuffix])
		case !names[frozen] || !isManifest(frozen) && !isArchive(frozen):
			// The marker of a folder, or of a file that is gone, still freezes what
			// came from there.
			w.add(path.Join(rel, frozen), true, &Content{})
		}
	}
	return nil
}

func (w *walk) entry(entry fs.DirEntry, rel, real string, skipped bool) {
	isLink := entry.Type()&fs.ModeSymlink != 0
	if !isLink && !entry.IsDir() {
		w.leaf(rel, real, skipped)
		return
	}
	if isLink {
		w.watchPath(real)
	}
	s, err := stat(real)
	switch {
	case errors.Is(err, syscall.ELOOP):
		w.add(rel, skipped, fault(true, "the link is a loop: repair or remove it"))
	case errors.Is(err, fs.ErrNotExist) && isLink:
		w.add(rel, skipped, fault(true, "the link's target is missing: repair or remove it"))
	case err != nil:
		w.add(rel, skipped, fault(true, "cannot be read: %v", cause(err)))
	case s.mode.IsDir():
		w.subfolder(rel, hostfs.Resolve(real), s.id, isLink, skipped)
	default:
		w.leaf(rel, hostfs.Resolve(real), skipped)
	}
}

func (w *walk) leaf(rel, real string, skipped bool) {
	switch {
	case isArchive(rel):
		w.chart(rel, real, skipped)
	case strings.HasSuffix(rel, chart.ValuesSuffix):
		w.file(rel, real, skipped, readStrayValues)
	case isManifest(rel):
		w.file(rel, real, skipped, readUnit)
	}
}

func (w *walk) subfolder(rel, real string, id ID, isLink, skipped bool) {
	if slices.ContainsFunc(w.above, func(dir string) bool { return hostfs.Within(dir, real) }) {
		w.add(rel, skipped, fault(false, "the link is a loop, back to %s: remove it", real))
		return
	}
	// A manifests directory inside another is read as itself only.
	if w.seen[id] || slices.Contains(w.roots, filepath.Join(w.dir.Path, rel)) {
		return
	}
	w.seen[id] = !skipped
	if isLink || IsMountPoint(real) {
		w.addMount(mountPointOf(real))
	}
	if err := w.folder(rel, real, skipped); err != nil {
		w.add(rel, skipped, fault(true, "the folder cannot be read: %v", cause(err)))
	}
}

func (w *walk) kustomization(rel, real string, skipped bool) {
	u := w.file(rel, real, skipped, buildUnit)
	if u == nil {
		return
	}
	for name := range u.inputs {
		w.watchPath(name)
		w.watch(hostfs.Resolve(filepath.Dir(name)), filepath.Base(name)+skipSuffix)
		// Part of a build cannot be frozen, so a marker on any input freezes it all.
		if _, err := os.Lstat(name + skipSuffix); err == nil {
			w.dir.Files[len(w.dir.Files)-1].Skipped = true
		}
	}
}

func (w *walk) file(rel, real string, skipped bool, read func(string, access) *unit) *unit {
	name := filepath.Join(w.dir.Path, rel)
	u := w.previous[name]
	busy, writing := w.touched[real], false
	if u != nil {
		for _, in := range u.inputs {
			busy = busy || w.touched[in.real]
			writing = writing || w.writers.isOpen(in.real)
		}
	}
	if !busy && !writing && (u == nil || !u.unchanged(w.hints)) {
		fresh := read(name, w.access)
		writing = fresh.writing && w.writers != nil
		if !writing {
			u = fresh
		}
	}
	content := &Content{}
	if u != nil {
		w.units[name], content = u, u.content
	}
	if u != nil || writing {
		w.dir.Files = append(w.dir.Files, File{Path: rel, Skipped: skipped, Writing: writing, Content: content})
	}
	return u
}

func (w *walk) add(rel string, skipped bool, content *Content) {
	w.dir.Files = append(w.dir.Files, File{Path: rel, Skipped: skipped, Content: content})
}

func (w *walk) addMount(dir string) {
	if dir != "/" && !slices.Contains(w.dir.Mounts, dir) {
		w.dir.Mounts = append(w.dir.Mounts, dir)
	}
}

// watchPath watches whatever decides which file name leads to: each link on the
// way, and the last component, or the first that is missing.
func (w *walk) watchPath(name string) {
	dir, rest := "/", strings.Split(name, "/")
	for links := 0; len(rest) > 0 && links < maxLinks; {
		part := rest[0]
		next := filepath.Join(dir, part)
		rest = rest[1:]
		target, err := os.Readlink(next)
		isPlain := errors.Is(err, syscall.EINVAL)
		if !isPlain || len(rest) == 0 {
			w.watch(dir, part)
		}
		switch {
		case isPlain:
			dir = next
		case err != nil:
			return
		default:
			links++
			rest = append(strings.Split(target, "/"), rest...)
			if filepath.IsAbs(target) {
				dir = "/"
			}
		}
	}
}
