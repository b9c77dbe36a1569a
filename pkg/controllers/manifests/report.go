package manifests

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/manifest/device"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/manifest/source"
	"github.com/lite/lite/pkg/status"
)

// Report is the state of the manifests. Its JSON form is the output of
// `lite manifests list -o json`, so fields are only ever added.
type Report struct {
	// Directories are in rising priority.
	Directories []Directory `json:"directories"`
	Files       []File      `json:"files"`
	Held        []Held      `json:"held"`
	Paused      []Paused    `json:"paused"`
	Deleting    []Deleting  `json:"deleting"`
	// Charts are all HelmCharts, whether or not a file declares them.
	Charts []status.Chart `json:"charts,omitempty"`
	// Errors are the problems that belong to no file or directory.
	Errors []string `json:"errors,omitempty"`
	// Sources are in rising priority. Objects are listed only if there is a source, or with the query ?objects.
	Sources []status.Source `json:"sources,omitempty"`
	Objects []Placed        `json:"objects,omitempty"`
	// Device is what the files are decrypted with and filled in from.
	Device *device.Device `json:"device,omitempty"`

	targets []*plan.Target
}

// Directory is a configured manifests directory.
type Directory struct {
	Path  string `json:"path"`
	Error string `json:"error,omitempty"`
}

// State is how far a file is applied.
type State string

// The states of a file.
const (
	// StateApplied: all its objects are in the cluster as declared.
	StateApplied State = "applied"
	// StatePaused: so they are, but for one that a person has paused.
	StatePaused State = "paused"
	// StateWriting: a program has it open, and what it held before still counts.
	StateWriting State = "writing"
	// StatePending: it is being applied.
	StatePending State = "pending"
	// StateWaiting: an object waits for a CRD, a namespace or a webhook.
	StateWaiting State = "waiting"
	// StateContested: another writer keeps changing an object.
	StateContested State = "contested"
	// StateFailed: an object is refused, or declared twice.
	StateFailed State = "failed"
	// StateInvalid: it cannot be read, and none of it is applied.
	StateInvalid State = "invalid"
	// StateEmpty: it is zero bytes long.
	StateEmpty State = "empty"
	// StateSkipped: a marker freezes it.
	StateSkipped State = "skipped"
	// StateIncluded: it is applied as part of a kustomization.
	StateIncluded State = "included"
)

// states lists them all. Of its objects' states, a file has the one that comes
// last.
var states = []State{
	StateApplied, StatePaused, StatePending, StateWaiting, StateContested, StateFailed,
	StateInvalid, StateEmpty, StateWriting, StateSkipped, StateIncluded,
}

// File is the state of one file or kustomization.
type File struct {
	Directory string `json:"directory"`
	// Path is relative to Directory.
	Path  string `json:"path"`
	State State  `json:"state"`
	// Objects counts what the file declares. Applied of them are in the cluster,
	// and Overridden are declared by a later directory too.
	Objects    int `json:"objects"`
	Applied    int `json:"applied"`
	Overridden int `json:"overridden,omitempty"`
	// LastChange is when lite last saw its objects or its state change.
	LastChange time.Time `json:"lastChange,omitzero"`
	Errors     []Problem `json:"errors,omitempty"`
	// Source and Digest name the bundle that it is from, if any.
	Source string `json:"source,omitempty"`
	Digest string `json:"digest,omitempty"`

	content *source.Content
	// charts are those of the applied objects that are HelmCharts.
	charts []*plan.Target
}

// Problem is an error in a file.
type Problem struct {
	File string `json:"file"`
	Line int    `json:"line,omitempty"`
	// Object has the form "Kind.group/namespace/name".
	Object  string `json:"object,omitempty"`
	Message string `json:"message"`
}

// String returns "file:line: cause".
func (p Problem) String() string {
	text := p.File
	if p.Line > 0 {
		text += fmt.Sprintf(":%d", p.Line)
	}
	if p.Object != "" {
		text += ": " + p.Object
	}
	return text + ": " + p.Message
}

// Object names an object in the cluster.
type Object struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func objectOf(key parse.Key) Object {
	return Object{key.Kind.Group, key.Kind.Kind, key.Namespace, key.Name}
}

// String returns "Kind.group/namespace/name".
func (o Object) String() string {
	return parse.Key{Kind: parse.Kind{Group: o.Group, Kind: o.Kind}, Namespace: o.Namespace, Name: o.Name}.String()
}

// Held is an object that stays although its file no longer asks for it.
type Held struct {
	Object
	// File is where it was last applied from.
	File   string      `json:"file"`
	Reason plan.Reason `json:"reason"`
	// Cause is the file or directory that the reason is about.
	Cause   string `json:"cause,omitempty"`
	Message string `json:"message"`
}

func heldOf(held []plan.Held, live map[parse.Key]plan.Live) []Held {
	all := make([]Held, len(held))
	for i, h := range held {
		all[i] = Held{objectOf(h.Key), live[h.Key].Origin.String(), h.Reason, h.Cause, h.Reason.Explain()}
	}
	return all
}

func newReport(dirs []string) *Report {
	r := &Report{Directories: []Directory{}, Files: []File{}, Held: []Held{}, Paused: []Paused{}, Deleting: []Deleting{}}
	for _, dir := range dirs {
		r.Directories = append(r.Directories, Directory{Path: dir})
	}
	return r
}

// Name returns the file's full path.
func (f File) Name() string { return filepath.Join(f.Directory, f.Path) }

// Summary returns the report in brief.
func (r *Report) Summary() status.Manifests {
	s := status.Manifests{Files: len(r.Files), Held: len(r.Held), Errors: r.problems()}
	for _, p := range r.Paused {
		s.Paused = append(s.Paused, status.Paused{
			Group: p.Group, Kind: p.Kind, Namespace: p.Namespace, Name: p.Name, File: p.File, Until: p.Until,
		})
	}
	for _, f := range r.Files {
		if f.State != StateSkipped && f.State != StateIncluded {
			s.Objects += f.Objects - f.Overridden
			s.Applied += f.Applied
		}
	}
	const maxProblems = 20
	if more := len(s.Errors) - maxProblems; more > 0 {
		s.Errors = append(s.Errors[:maxProblems], fmt.Sprintf("%d more problems: see `lite manifests list`", more))
	}
	return s
}

func (r *Report) problems() []string {
	lines := r.GeneralProblems()
	for _, f := range r.Files {
		for _, p := range f.Errors {
			lines = append(lines, p.String())
		}
	}
	return lines
}

// GeneralProblems returns the problems that are not among a file's errors.
func (r *Report) GeneralProblems() []string {
	lines := append([]string(nil), r.Errors...)
	for _, dir := range r.Directories {
		if dir.Error != "" {
			lines = append(lines, dir.Path+": "+dir.Error)
		}
	}
	for _, d := range r.Deleting {
		if d.Stuck {
			lines = append(lines, d.problem())
		}
	}
	// Holds that a person chose, or that are normal for a kind, are no problem.
	type group struct {
		reason plan.Reason
		cause  string
	}
	var groups []group
	counts := map[group]int{}
	for _, h := range r.Held {
		if g := (group{h.Reason, h.Cause}); h.Reason.Confirmable() || h.Reason == plan.FileUnreadable {
			counts[g]++
			if counts[g] == 1 {
				groups = append(groups, g)
			}
		}
	}
	for _, g := range groups {
		remedy := "put the files back, or confirm with `lite manifests prune`"
		switch g.reason {
		case plan.FileUnreadable:
			remedy = "repair or delete the file"
		case plan.FileCutOff:
			remedy = "copy it again or, if it is whole, confirm with `lite manifests prune`"
		case plan.MayHaveMoved, plan.FileFailing:
			remedy = "repair the file, or confirm with `lite manifests prune`"
		}
		lines = append(lines, fmt.Sprintf("%s: %s held back from pruning, because %s: %s",
			g.cause, english.Plural(counts[g], "object", ""), g.reason.Explain(), remedy))
	}
	return lines
}
