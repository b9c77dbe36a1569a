package source

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
)

// scanner reads directories again and again, and parses only what changed.
type scanner struct {
	Reader
	roots []string
	units map[string]*unit
	// included holds the files that kustomizations used in the last scan.
	included map[string]bool
}

// unit is a file or kustomization, with the files it was made from.
type unit struct {
	content *Content
	inputs  map[string]*input
	access
	// writing is set if an input is being written. content is then of no use.
	writing bool
	// listing holds the files of a chart. stale has it read again although its inputs are the same.
	listing []string
	stale   bool
}

func newUnit(a access) *unit {
	return &unit{content: &Content{}, inputs: map[string]*input{}, access: a}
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
	// writers is nil if files are read as they are.
	writers *writers
}

// ReadAll reads the directories at the absolute paths roots, once.
func (r Reader) ReadAll(roots []string) []Dir {
	return (&scanner{Reader: r, roots: roots}).scan(hints{watch: func(string, string) {}})
}

// Read reads one directory, or one file as if it were alone in its directory.
func (r Reader) Read(name string) Dir {
	s, err := stat(name)
	if err == nil && (isArchive(name) || isChartFolder(name)) {
		file := File{Path: filepath.Base(name), Content: r.ReadChart(name, name, ValuesFiles(name))}
		if s.mode.IsDir() {
			file.Path += "/" + chart.Metadata
		}
		return Dir{Path: filepath.Dir(name), Files: []File{file}}
	}
	if err != nil || s.mode.IsDir() {
		return r.ReadAll([]string{name})[0]
	}
	read := readUnit
	if isKustomization(filepath.Base(name)) {
		read = buildUnit
	}
	return Dir{Path: filepath.Dir(name), Files: []File{{Path: filepath.Base(name), Content: read(name, access{device: r.Device}).content}}}
}

func (s *scanner) scan(h hints) []Dir {
	if s.Swap != nil {
		s.Swap.Lock()
		defer s.Swap.Unlock()
	}
	units := map[string]*unit{}
	dirs := make([]Dir, len(s.roots))
	for i, root := range s.roots {
		w := walk{hints: h, previous: s.units, units: units, roots: s.roots, dir: Dir{Path: root}, seen: map[ID]bool{}}
		w.access = access{writers: h.writers, device: s.Device}
		if slices.Contains(s.Bundles, root) {
			w.access.bundle = hostfs.Resolve(root)
		}
		w.root()
		dirs[i] = w.dir
	}
	s.units = units
	s.markIncluded(dirs)
	return dirs
}

// markIncluded keeps a base from being applied beside its overlay. A broken
// overlay may not name its bases, so then those of the last scan still count.
// The same goes for a chart and the HelmChart that names it.
func (s *scanner) markIncluded(dirs []Dir) {
	used, broken, anyBroken := map[string]bool{}, false, false
	for name, u := range s.units {
		anyBroken = anyBroken || u.content.Opaque
		for _, file := range chartsNamedBy(name, u.content) {
			used[file] = true
		}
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
			u := s.units[name]
			if u != nil && (used[u.inputs[name].real] || s.included[name] && (broken || anyBroken && u.content.Chart != "")) {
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
		if digestOf(name) != in.digest || in.digest == (digest{}) && now != in.stamp ||
			now.id != in.stamp.id && hostfs.Resolve(name) != in.real {
			return false
		}
		in.stamp = now
	}
	return !u.stale
}

var errWriting = errors.New("the file is being written")

// stream lets use read one of the unit's files, and remembers how that was.
func (u *unit) stream(name string, use func(io.Reader)) error {
	in := u.note(name)
	if u.writers != nil && u.writers.has(in.real) {
		u.writing = true
		return errWriting
	}
	file, _, err := open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	hash, end := sha256.New(), &ending{}
	reader := io.TeeReader(io.LimitReader(file, parse.MaxFileSize+1), io.MultiWriter(hash, end))
	use(reader)
	if _, err := io.Copy(io.Discard, reader); err != nil {
		return err
	}
	if now, _ := stat(name); now != in.stamp {
		u.writing = true
		return errWriting
	}
	hash.Sum(in.digest[:0])
	u.content.Size += end.size
	// JSON that is cut off does not parse.
	if u.bundle == "" && !strings.EqualFold(filepath.Ext(name), ".json") {
		abandoned := u.writers != nil && u.writers.gaveUp(in.real)
		u.content.EndSigns += end.signs()
		u.content.Abandoned = u.content.Abandoned || abandoned
		if other := u.inputs[u.content.LastCutInput]; (abandoned || end.signs() > 0) &&
			(other == nil || other.stamp.changed < in.stamp.changed) {
			u.content.LastCutInput = name
		}
	}
	return nil
}

// read is decoded for a file that is needed whole.
func (u *unit) read(name string) (data []byte, err error) {
	var readErr error
	_, err = u.decoded(name, func(r io.Reader) { data, readErr = io.ReadAll(r) })
	return data, cmp.Or(err, readErr)
}

// note makes the unit depend on a file, which need not exist.
func (u *unit) note(name string) *input {
	in := &input{real: hostfs.Resolve(name)}
	in.stamp, _ = stat(name)
	u.inputs[name] = in
	return in
}

func readUnit(name string, a access) *unit {
	var (
		objects []parse.Object
		faults  []*parse.Error
	)
	u := newUnit(a)
	decoded, err := u.decoded(name, func(r io.Reader) { objects, faults = parse.Stream(r, windowSize) })
	switch undecodable, isUndecodable := errors.AsType[decodeError](err); {
	case isUndecodable:
		u.content = undecodable.content()
	case errors.Is(err, errNotRegular):
		u.content = fault(false, "not a regular file: remove it")
	case errors.Is(err, parse.ErrTooLarge):
		u.content = fault(true, "%v", err)
	case errors.Is(err, fs.ErrPermission):
		u.content = fault(true, "permission denied: let the user that runs lite read it")
	case err != nil:
		u.content = fault(true, "cannot be read: %v", cause(err))
	case u.content.Size == 0:
		u.content = FromBytes(nil)
	case decoded:
		u.content.reread = func(int) []parse.Object {
			data, _ := newUnit(a.again()).read(name) // it then has no objects
			objects, _ := parse.File(data)
			return objects
		}
		withoutLines(objects, faults)
		u.content.fill(objects, faults)
	default:
		u.content.name = name
		u.content.reread = func(line int) []parse.Object {
			file, _, err := open(name)
			if err != nil {
				return nil
			}
			defer func() { _ = file.Close() }()
			return parse.Reread(file, line, windowSize)
		}
		u.content.fill(objects, faults)
	}
	return u
}

// sameDirs reports whether two scans found the same.
func sameDirs(a, b []Dir) bool {
	return slices.EqualFunc(a, b, func(a, b Dir) bool {
		return a.ID == b.ID && errors.Is(a.Err, b.Err) && slices.Equal(a.Mounts, b.Mounts) &&
			slices.EqualFunc(a.Files, b.Files, sameFile)
	})
}

func sameFile(a, b File) bool {
	if a.Path != b.Path || a.Skipped != b.Skipped || a.Included != b.Included || a.Writing != b.Writing {
		return false
	}
	// Faults and markers are made anew by each scan.
	return a.Content == b.Content || len(a.Objects)+len(b.Objects) == 0 && a.Empty == b.Empty &&
		slices.EqualFunc(a.Errors, b.Errors, func(a, b *parse.Error) bool { return *a == *b })
}
