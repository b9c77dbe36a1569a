package source

import (
	"crypto/sha256"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/lite/lite/pkg/controllers/manifests/parse"
)

// scanner reads directories again and again, and parses only what changed.
type scanner struct {
	roots []string
	units map[string]*unit
	// included holds the files that kustomizations used in the last scan.
	included map[string]bool
}

// unit is a file or kustomization, with the files it was made from.
type unit struct {
	content *Content
	inputs  map[string]*input
}

type input struct {
	real   string
	stamp  stamp
	digest digest
}

// hints steer one scan.
type hints struct {
	// byContent distrusts sizes and times.
	byContent bool
	// touched maps the real paths of files that had events to whether they are
	// still being written. Those are left as they were last read.
	touched map[string]bool
	// watch is called for each place whose change matters, before it is read.
	// An empty name stands for everything in dir.
	watch func(dir, name string)
}

// ReadAll reads the directories at the absolute paths roots, once.
func ReadAll(roots []string) []Dir {
	return (&scanner{roots: roots}).scan(hints{watch: func(string, string) {}})
}

// Read reads one directory, or one file as if it were alone in its directory.
func Read(name string) Dir {
	if s, err := stat(name); err != nil || s.mode.IsDir() {
		return ReadAll([]string{name})[0]
	}
	read := readUnit
	if isKustomization(filepath.Base(name)) {
		read = buildUnit
	}
	return Dir{Path: filepath.Dir(name), Files: []File{{Path: filepath.Base(name), Content: read(name).content}}}
}

func (s *scanner) scan(h hints) []Dir {
	units := map[string]*unit{}
	dirs := make([]Dir, len(s.roots))
	for i, root := range s.roots {
		w := walk{hints: h, previous: s.units, units: units, roots: s.roots, dir: Dir{Path: root}, seen: map[ID]bool{}}
		w.root()
		dirs[i] = w.dir
	}
	s.units = units
	s.markIncluded(dirs)
	return dirs
}

// markIncluded keeps a base from being applied beside its overlay. A broken
// overlay may not name its bases, so then those of the last scan still count.
func (s *scanner) markIncluded(dirs []Dir) {
	used, broken := map[string]bool{}, false
	for name, u := range s.units {
		if !isKustomization(filepath.Base(name)) {
			continue
		}
		broken = broken || u.content.Opaque
		for _, in := range u.inputs {
			if in.real != u.inputs[name].real {
				used[in.real] = true
			}
		}
	}
	included := map[string]bool{}
	for _, dir := range dirs {
		for i := range dir.Files {
			name := filepath.Join(dir.Path, dir.Files[i].Path)
			if u := s.units[name]; u != nil && (used[u.inputs[name].real] || broken && s.included[name]) {
				dir.Files[i].Included, included[name] = true, true
			}
		}
	}
	s.included = included
}

// unchanged reports whether the unit's files are as they were read.
func (u *unit) unchanged(h hints) bool {
	for name, in := range u.inputs {
		now, _ := stat(name)
		if _, touched := h.touched[in.real]; now == in.stamp && !touched && !h.byContent {
			continue
		}
		if digestOf(name) != in.digest || in.digest == (digest{}) && now != in.stamp || now.id != in.stamp.id && realPath(name) != in.real {
			return false
		}
		in.stamp = now
	}
	return true
}

// read reads one of the unit's files and remembers how it was.
func (u *unit) read(name string) ([]byte, error) {
	in := u.note(name)
	data, err := readFile(name)
	if err == nil {
		in.digest = sha256.Sum256(data)
	}
	return data, err
}

// note makes the unit depend on a file, which need not exist.
func (u *unit) note(name string) *input {
	in := &input{real: realPath(name)}
	in.stamp, _ = stat(name)
	u.inputs[name] = in
	return in
}

func readUnit(name string) *unit {
	u := &unit{inputs: map[string]*input{}}
	data, err := u.read(name)
	switch {
	case errors.Is(err, errNotRegular):
		u.content = fault(false, "not a regular file: remove it")
	case errors.Is(err, parse.ErrTooLarge):
		u.content = fault(true, "%v", err)
	case errors.Is(err, fs.ErrPermission):
		u.content = fault(true, "permission denied: let the user that runs lite read it")
	case err != nil:
		u.content = fault(true, "cannot be read: %v", cause(err))
	default:
		u.content = FromBytes(data)
		u.content.name = name
		u.content.reload = func() ([]parse.Object, []*parse.Error) {
			data, err := readFile(name)
			if err != nil {
				return nil, nil
			}
			return parse.File(data)
		}
	}
	return u
}

// realPath resolves the links in name, as far as it exists.
func realPath(name string) string {
	if real, err := filepath.EvalSymlinks(name); err == nil {
		return real
	}
	if parent := filepath.Dir(name); parent != name {
		return filepath.Join(realPath(parent), filepath.Base(name))
	}
	return name
}

// sameDirs reports whether two scans found the same.
func sameDirs(a, b []Dir) bool {
	return slices.EqualFunc(a, b, func(a, b Dir) bool {
		return a.ID == b.ID && errors.Is(a.Err, b.Err) && slices.Equal(a.Mounts, b.Mounts) &&
			slices.EqualFunc(a.Files, b.Files, sameFile)
	})
}

func sameFile(a, b File) bool {
	if a.Path != b.Path || a.Skipped != b.Skipped || a.Included != b.Included {
		return false
	}
	// Faults and markers are made anew by each scan.
	return a.Content == b.Content || len(a.Objects)+len(b.Objects) == 0 && a.Empty == b.Empty &&
		slices.EqualFunc(a.Errors, b.Errors, func(a, b *parse.Error) bool { return *a == *b })
}
