// Package plan decides what to apply, prune and hold back. It does no I/O and
// reads no clock.
package plan

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/manifest/source"
)

// Origin names a file.
type Origin struct{ Dir, File string }

func (o Origin) String() string { return filepath.Join(o.Dir, o.File) }

// Target is an object that should be in the cluster.
type Target struct {
	// Key has the namespace that the object gets in the cluster.
	Key    parse.Key
	Origin Origin
	Object *parse.Object
	// priority is the index of its directory.
	priority int
	content  *source.Content
	index    int
}

// Body returns the object's JSON.
func (t *Target) Body() ([]byte, error) { return t.content.Body(t.index) }

// Content returns what the object's file held.
func (t *Target) Content() *source.Content { return t.content }

// Locate returns the line of one of the object's fields. It reads the file.
func (t *Target) Locate(field string) int { return t.content.Locate(t.index, field) }

// Place returns "file:line".
func (t *Target) Place() string {
	if t.Object.Line == 0 {
		return t.Origin.String()
	}
	return fmt.Sprintf("%s:%d", t.Origin, t.Object.Line)
}

// Declared is what a set of directories asks for.
type Declared struct {
	// Dirs are in rising priority.
	Dirs []source.Dir
	// Targets are in the order in which they are applied.
	Targets []*Target
	ByKey   map[parse.Key]*Target
	// Duplicates holds all declarations of each object that one directory
	// declares more than once. None of them is applied.
	Duplicates map[parse.Key][]*Target
	// Definitions maps the kinds that declared CRDs add to those CRDs.
	Definitions map[parse.Kind]*Target

	// frozen holds the objects of skipped files.
	frozen map[parse.Key]Origin
	// blocked lists the files whose objects stay as they are.
	blocked []blockedFile
}

type blockedFile struct {
	dir string
	source.File
}

// Scope tells whether a kind is namespaced, if the kind is known.
type Scope func(parse.Kind) (namespaced, known bool)

// Declare merges directories, of which the later wins.
func Declare(dirs []source.Dir, scope Scope) *Declared {
	d := &Declared{
		Dirs:        dirs,
		ByKey:       map[parse.Key]*Target{},
		Duplicates:  map[parse.Key][]*Target{},
		Definitions: map[parse.Kind]*Target{},
		frozen:      map[parse.Key]Origin{},
	}
	keyOf := keyFunc(dirs, scope)
	var all []*Target
	for priority, dir := range dirs {
		for _, file := range dir.Files {
			if !file.Included && (file.Skipped || file.Writing || file.Empty || len(file.Errors) > 0) {
				d.blocked = append(d.blocked, blockedFile{dir.Path, file})
			}
			origin := Origin{dir.Path, file.Path}
			for i := range file.Objects {
				object := &file.Objects[i]
				switch key := keyOf(object.Key); {
				case file.Included:
				case file.Skipped:
					d.frozen[key] = origin
				default:
					all = append(all, &Target{key, origin, object, priority, file.Content, i})
					d.add(all[len(all)-1])
				}
			}
		}
	}
	for key := range d.Duplicates {
		delete(d.ByKey, key)
	}
	for _, t := range all {
		if d.ByKey[t.Key] != t {
			continue
		}
		d.Targets = append(d.Targets, t)
		if t.Object.Defines != nil {
			d.Definitions[t.Object.Defines.Kind] = t
		}
	}
	slices.SortStableFunc(d.Targets, func(a, b *Target) int { return cmp.Compare(Rank(a.Key.Kind), Rank(b.Key.Kind)) })
	return d
}

func (d *Declared) add(t *Target) {
	switch first := d.ByKey[t.Key]; {
	case first == nil || first.priority < t.priority:
		d.ByKey[t.Key] = t
		delete(d.Duplicates, t.Key)
	case d.Duplicates[t.Key] == nil:
		d.Duplicates[t.Key] = []*Target{first, t}
	default:
		d.Duplicates[t.Key] = append(d.Duplicates[t.Key], t)
	}
}

// DuplicateErrors calls report for each declaration in Duplicates.
func (d *Declared) DuplicateErrors(report func(t *Target, message string)) {
	for _, targets := range d.Duplicates {
		for i, t := range targets {
			other := targets[0]
			if i == 0 {
				other = targets[1]
			}
			report(t, fmt.Sprintf("also declared in %s, so neither is applied: remove one", other.Place()))
		}
	}
}

// keyFunc gives keys their namespace as kubectl does: none for a cluster-wide
// kind, whatever the file says, and else "default" unless the file names one.
func keyFunc(dirs []source.Dir, scope Scope) func(parse.Key) parse.Key {
	clusterWide := map[parse.Kind]bool{}
	for _, dir := range dirs {
		for _, file := range dir.Files {
			for i := range file.Objects {
				if defines := file.Objects[i].Defines; defines != nil {
					clusterWide[defines.Kind] = !defines.Namespaced
				}
			}
		}
	}
	return func(key parse.Key) parse.Key {
		namespaced, known := scope(key.Kind)
		if !known {
			namespaced = !clusterWide[key.Kind]
		}
		if namespaced {
			key.Namespace = cmp.Or(key.Namespace, "default")
		} else {
			key.Namespace = ""
		}
		return key
	}
}

// Heir returns the chart whose folder has a file that was once applied as a plain manifest. Its objects are not pruned, but handed over.
func (d *Declared) Heir(origin Origin) (source.File, bool) {
	for _, dir := range d.Dirs {
		for _, file := range dir.Files {
			if file.Chart != "" && dir.Path == origin.Dir && file.Path != origin.File && file.Covers(origin.File) {
				return file, true
			}
		}
	}
	return source.File{}, false
}

// Complete reports whether Targets is surely all that the directories hold.
func (d *Declared) Complete() bool {
	return len(d.blocked) == 0 && len(d.Duplicates) == 0 &&
		!slices.ContainsFunc(d.Dirs, func(dir source.Dir) bool { return dir.Err != nil })
}
