package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/manifest/source"
)

// How long the directories must have been quiet before an object is pruned:
// in general, and when the last file of its directory is gone.
const (
	QuietPeriod      = 5 * time.Second
	EmptyQuietPeriod = 30 * time.Second
)

// Decide compares the directories with the cluster.
func Decide(in Input) Plan {
	d := decision{
		Input:        in,
		Plan:         Plan{Holds: map[string]Reason{}, Shortened: map[Origin]bool{}},
		priority:     map[string]int{},
		failing:      map[string]Origin{},
		failingFiles: map[Origin]bool{},
		operated:     map[Origin]string{},
	}
	for i, dir := range in.Dirs {
		d.priority[dir.Path] = i
	}
	for _, t := range in.Targets {
		if in.Unapplied[t.Key] {
			d.failing[t.Key.Name], d.failingFiles[t.Origin] = t.Origin, true
		}
	}
	for origin, cut := range in.CutOff {
		if cut == LikelyCut {
			d.Shortened[origin] = true
		}
	}
	for key, object := range in.Finalized {
		d.operated[in.Live[key].Origin] = object
	}
	var gone []parse.Key
	for key, live := range in.Live {
		switch {
		case in.ByKey[key] != nil || in.Duplicates[key] != nil:
		case !live.Deleting:
			gone = append(gone, key)
			if in.CutOff[live.Origin] != Whole {
				d.Shortened[live.Origin] = true
			}
		case !in.Confirmed:
			d.await(key, live)
		}
	}
	for _, t := range in.Targets {
		if !d.overridden(t) && !d.cutShort(t) {
			d.Apply = append(d.Apply, t)
		}
	}

	// Namespaces and CRDs come last, when the fate of their contents is known.
	slices.SortFunc(gone, func(a, b parse.Key) int {
		return cmp.Or(cmp.Compare(Rank(b.Kind), Rank(a.Kind)), a.Compare(b))
	})
	for _, key := range gone {
		d.remove(key)
	}
	return d.Plan
}

type decision struct {
	Input
	Plan
	priority map[string]int
	// failing maps the names of unapplied targets to their files.
	failing      map[string]Origin
	failingFiles map[Origin]bool
	// occupied holds the namespaces, and used the kinds, of objects that stay.
	occupied map[string]bool
	used     map[parse.Kind]bool
	// finalizing is a custom object that is on its way out, and whose operator may be among those that follow.
	finalizing string
	// uninstalling is a HelmChart that is on its way out, and whose hooks may need what pods do.
	uninstalling string
	// operated maps the files that CRDs have left to an object that still needs the operator from there.
	operated map[Origin]string
}

func (d *decision) await(key parse.Key, live Live) {
	if name := key.String(); Rank(key.Kind) == rankCustom && live.Finalizers != "" && name > d.finalizing {
		d.finalizing = name
	} else if key.Kind == parse.HelmChart && live.Finalizers != "" {
		d.uninstalling = max(d.uninstalling, name)
	}
}

// cutShort reports whether the target may be what is left of the object in which its file breaks off. In the output of a
// kustomization, which has no lines, that can be any.
func (d *decision) cutShort(t *Target) bool {
	isLast := t.index == len(t.content.Objects)-1 || t.Object.Line == 0
	if !d.Shortened[t.Origin] || !isLast || !d.Unapplied[t.Key] || d.Live[t.Key].Hash == t.Object.Hash || d.Confirmed {
		return false
	}
	d.Held = append(d.Held, Held{t.Key, FileCutOff, d.cutInput(t.Origin)})
	return true
}

// cutInput names the file to copy again, which for a kustomization is one of its inputs.
func (d *decision) cutInput(origin Origin) string {
	for _, file := range d.Dirs[d.priority[origin.Dir]].Files {
		if file.Path == origin.File && file.LastCutInput != "" {
			return file.LastCutInput
		}
	}
	return origin.String()
}

func (d *decision) confirmed(key parse.Key) bool { return d.Confirmed || d.Accepted[key] }

// overridden reports whether the cluster keeps another file's version of the
// target. Falling back from an override loses data as pruning does, so it has
// the same safeguards.
func (d *decision) overridden(t *Target) bool {
	live, exists := d.Live[t.Key]
	if !exists || live.Origin == t.Origin {
		return false
	}
	if priority, configured := d.priority[live.Origin.Dir]; !configured || priority <= t.priority {
		if configured && priority == t.priority && d.frozen[t.Key] == live.Origin {
			d.Held = append(d.Held, Held{t.Key, FileSkipped, live.Origin.String()})
			return true
		}
		return false
	}
	if reason, cause := d.doubt(t.Key, live, false); reason != "" {
		d.Held = append(d.Held, Held{t.Key, reason, cause})
		return true
	}
	return d.waits(t.Key, live)
}

func (d *decision) remove(key parse.Key) {
	live := d.Live[key]
	if live.Pause.On {
		d.Held = append(d.Held, Held{key, Paused, ""})
		return
	}
	reason, cause := d.doubt(key, live, true)
	if _, inherited := d.Heir(live.Origin); inherited && !reason.OfOwnFile() {
		d.Release = append(d.Release, key)
		return
	}
	if !reason.OfOwnFile() && live.Created {
		// These outrank a doubt, because confirming the doubt must not lift them.
		switch {
		case live.Prune == "false":
			reason, cause = Marked, ""
		case key.Kind.Protected() && (live.Prune != "true" || d.KeepData[live.Origin.Dir]) && !d.ConfirmedProtected && !d.Accepted[key]:
			reason, cause = ProtectedKind, ""
		case reason == "" && d.quietLeft(key, live) <= 0 && d.inUse(key):
			reason = InUse
		}
	}
	switch {
	case reason != "":
		d.Held = append(d.Held, Held{key, reason, cause})
	case d.waits(key, live):
		d.await(key, live)
	case !live.Created:
		d.Release = append(d.Release, key)
	case d.Users[key] != "":
		d.Held = append(d.Held, Held{key, UsedByPods, d.Users[key]})
	case d.finalizing != "" && Rank(key.Kind) < rankCustom:
		d.Held = append(d.Held, Held{key, AwaitsFinalizers, d.finalizing})
	case d.uninstalling != "" && Rank(key.Kind) < Rank(parse.HelmChart):
		d.Held = append(d.Held, Held{key, AwaitsFinalizers, d.uninstalling})
	case d.operated[live.Origin] != "" && Rank(key.Kind) < rankCustom && key.Kind != parse.CRD && (!d.Confirmed || d.ConfirmedProtected):
		d.Held = append(d.Held, Held{key, AwaitsFinalizers, d.operated[live.Origin]})
	default:
		d.Delete = append(d.Delete, key)
		d.await(key, live)
	}
}

// doubt returns why the object may not really have left its directory.
func (d *decision) doubt(key parse.Key, live Live, undeclared bool) (Reason, string) {
	dir := live.Origin.Dir
	dirHold := d.Input.Holds[dir]
	if priority, configured := d.priority[dir]; !configured {
		dirHold = DirUnconfigured
	} else if d.Dirs[priority].Err != nil {
		dirHold = Suspect(nil, d.Dirs[priority])
	} else if d.Vouched[key] {
		dirHold = ""
	}
	// An object that stays anyway does not keep the directory held.
	stays := undeclared && live.Created && (live.Prune == "false" || key.Kind.Protected() && live.Prune != "true")
	if dirHold != "" && !stays {
		d.Plan.Holds[dir] = dirHold
	}

	if origin, frozen := d.frozen[key]; frozen {
		return FileSkipped, origin.String()
	}
	opaque := ""
	for _, file := range d.blocked {
		switch name := (Origin{file.dir, file.Path}).String(); {
		case file.dir == dir && file.Covers(live.Origin.File) && file.Skipped:
			return FileSkipped, name
		case file.Writing && (file.dir == dir && file.Covers(live.Origin.File) || !d.confirmed(key)):
			return FileWriting, name
		case file.dir == dir && file.Covers(live.Origin.File):
			return FileUnreadable, name
		case file.Opaque && opaque == "":
			opaque = name
		}
	}
	switch successor, renamed := d.failing[key.Name]; {
	case d.confirmed(key):
		return "", ""
	case dirHold != "":
		return dirHold, dir
	case opaque != "":
		return MayHaveMoved, opaque
	case d.CutOff[live.Origin] != Whole:
		return FileCutOff, d.cutInput(live.Origin)
	case undeclared && d.failingFiles[live.Origin]:
		return FileFailing, live.Origin.String()
	case undeclared && renamed:
		// A slip in the kind, the group or the namespace makes another object.
		return FileFailing, successor.String()
	}
	return "", ""
}

// waits reports whether the directories have not been quiet for long enough.
func (d *decision) waits(key parse.Key, live Live) bool {
	left := d.quietLeft(key, live)
	if left > 0 && (d.Wait == 0 || left < d.Wait) {
		d.Wait = left
	}
	return left > 0
}

func (d *decision) quietLeft(key parse.Key, live Live) time.Duration {
	if d.confirmed(key) {
		return 0
	}
	if dir := d.Dirs[d.priority[live.Origin.Dir]]; len(dir.Files) == 0 && dir.Path != source.Bundled {
		return EmptyQuietPeriod - d.Quiet
	}
	return QuietPeriod - d.Quiet
}

// inUse reports whether deleting a Namespace or CRD would take along an object
// of lite's that is not itself being deleted.
func (d *decision) inUse(key parse.Key) bool {
	if key.Kind != parse.Namespace && key.Kind != parse.CRD {
		return false
	}
	if d.occupied == nil {
		d.findSurvivors()
	}
	if key.Kind == parse.Namespace {
		return d.occupied[key.Name]
	}
	return d.used[d.Defined[key.Name]]
}

func (d *decision) findSurvivors() {
	d.occupied, d.used = map[string]bool{}, map[parse.Kind]bool{}
	keep := func(key parse.Key) { d.occupied[key.Namespace], d.used[key.Kind] = true, true }
	for key := range d.ByKey {
		keep(key)
	}
	for key := range d.Duplicates {
		keep(key)
	}
	for key := range d.frozen {
		keep(key)
	}
	deleted := make(map[parse.Key]bool, len(d.Delete))
	for _, key := range d.Delete {
		deleted[key] = true
	}
	for key, live := range d.Live {
		if !deleted[key] && !live.Deleting {
			keep(key)
		}
	}
}
