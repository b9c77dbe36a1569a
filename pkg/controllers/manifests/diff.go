package manifests

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/lite/lite/pkg/controllers/manifests/cluster"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/manifest/source"
)

// DiffOptions name files to try out. Without them, Diff compares the cluster
// with the directories as they are.
type DiffOptions struct {
	// Path is a file or directory. Inside a manifests directory it narrows the
	// diff. Outside, it is taken to be at As in the last manifests directory.
	Path string
	// As defaults to a file's own name, and for a directory to ".": all of it.
	As string
}

// DiffResult is the output of `lite manifests diff -o json`.
type DiffResult struct {
	// Place is where Path was taken to be, if it is outside the directories.
	Place   string    `json:"place,omitempty"`
	Changes []Change  `json:"changes"`
	Held    []Held    `json:"held"`
	Errors  []Problem `json:"errors"`
}

// Change is what would happen to one object.
type Change struct {
	Object
	// Action is create, update, replace, adopt, delete or release.
	Action string `json:"action"`
	// Diff is a unified diff of the object's YAML, with secrets masked.
	Diff string `json:"diff,omitempty"`
}

// Diff returns what applying would change. It only reads and makes dry runs, so
// it needs no Run, and works from outside the server's process.
func (c *Controller) Diff(ctx context.Context, o DiffOptions) (DiffResult, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	result := DiffResult{Changes: []Change{}, Errors: []Problem{}}
	dirs := append([]source.Dir{c.bundled}, c.options.Reader.ReadAll(c.options.Dirs)...)
	scope, err := placePath(c.options.Reader, dirs, o, &result)
	if err != nil {
		return DiffResult{}, err
	}
	inScope := func(name string) bool { return scope == "" || hostfs.Within(name, scope) }

	pages, err := c.client.LoadLedger(ctx)
	if err != nil && !errors.Is(err, cluster.ErrNoLedger) {
		return DiffResult{}, err
	}
	records, err := c.client.LoadRecords(ctx)
	if err != nil {
		return DiffResult{}, err
	}
	ledger := pages.Ledger()
	tracker := cluster.NewTracker(c.client, ledger.Resources)
	tracker.Sync(ctx, cluster.WantedBy(dirs))
	declared := plan.Declare(dirs, tracker.Scope)
	report, files := describeFiles(declared)
	in := plan.Input{
		Declared: declared, Live: tracker.Live, Defined: tracker.Defined(), Holds: ledger.Holds,
		Unapplied: map[parse.Key]bool{}, Quiet: plan.EmptyQuietPeriod, CutOff: newPublished(records).cutOff(dirs),
	}
	// Until the server has been asked, any object may have changed.
	asked := in
	asked.Unapplied = map[parse.Key]bool{}
	for _, t := range declared.Targets {
		asked.Unapplied[t.Key] = in.CutOff[t.Origin] != plan.Whole
	}
	first, rendered := plan.Decide(asked), map[string]bool{}
	for _, h := range first.Held {
		in.Unapplied[h.Key] = h.Reason == plan.FileCutOff
	}
	for _, t := range first.Apply {
		live, owned := tracker.Live[t.Key]
		concerned := inScope(t.Origin.String()) || owned && inScope(live.Origin.String())
		if !concerned || t.Object.Once && ledger.Once[t.Key.String()] == t.Object.Hash {
			continue
		}
		preview, err := c.preview(ctx, tracker, declared, t)
		if err != nil {
			in.Unapplied[t.Key] = true
			failure := asFailure(err)
			files[t.Origin].fail(StateFailed, t, failure.Line, failure.Message)
		} else if change, differs := changeOf(t.Key, preview, owned); differs {
			result.Changes = append(result.Changes, change)
		}
	}

	for _, t := range first.Apply {
		if c.options.PreviewChart != nil && !in.Unapplied[t.Key] && concernsChart(declared, t, inScope) {
			changes, err := c.options.PreviewChart.changes(ctx, declared, t)
			if err != nil {
				files[t.Origin].fail(StateFailed, t, 0, err.Error())
			}
			result.Changes, rendered[t.Origin.String()] = append(result.Changes, changes...), true
		}
	}

	p := c.decideForDiff(ctx, in, result.Changes)
	for i, key := range slices.Concat(p.Delete, p.Release) {
		change := Change{Object: objectOf(key), Action: "delete"}
		if i >= len(p.Delete) {
			change.Action = "release"
		}
		if inScope(tracker.Live[key].Origin.String()) {
			result.Changes = append(result.Changes, change)
		}
	}
	result.Held = slices.DeleteFunc(heldOf(p.Held, tracker.Live), func(h Held) bool { return !inScope(h.File) })
	report.sortErrors()
	for _, dir := range report.Directories {
		if dir.Error != "" && inScope(dir.Path) {
			result.Errors = append(result.Errors, Problem{File: dir.Path, Message: dir.Error})
		}
	}
	for _, f := range report.Files {
		if inScope(f.Name()) || rendered[f.Name()] {
			result.Errors = append(result.Errors, f.Errors...)
		}
	}
	return result, ctx.Err()
}

// decideForDiff holds what pods need now, but in the namespaces where the same change replaces or ends pods.
func (c *Controller) decideForDiff(ctx context.Context, in plan.Input, changes []Change) plan.Plan {
	changing := map[string]bool{}
	note := func(o Object) {
		changing[o.Namespace] = changing[o.Namespace] || o.Group == "apps" || o.Group == "batch" || o.Kind == parse.Pod.Kind
	}
	for _, change := range changes {
		note(change.Object)
	}
	for _, key := range plan.Decide(in).DueForDeletion() {
		note(objectOf(key))
	}
	now, _ := new(usage).decide(ctx, c.client, in)
	in.Users = map[parse.Key]string{}
	for _, h := range now.Held {
		if h.Reason == plan.UsedByPods && !changing[h.Key.Namespace] {
			in.Users[h.Key] = h.Cause
		}
	}
	p := plan.Decide(in)
	p.Delete = p.DueForDeletion()
	p.Held = slices.DeleteFunc(p.Held, func(h plan.Held) bool { return h.Reason == plan.AwaitsFinalizers })
	return p
}

func (c *Controller) preview(
	ctx context.Context, tracker *cluster.Tracker, declared *plan.Declared, t *plan.Target,
) (cluster.Preview, error) {
	resource, failure := tracker.ResourceFor(t.Object)
	if failure == nil {
		preview, err := c.client.Preview(ctx, resource, t)
		if err == nil {
			return preview, nil
		}
		failure = asFailure(err)
	}
	if providerOf(declared, t, failure) != nil || failure.Waits == cluster.OnKind && t.Key.Kind.Group == chart.Group {
		return cluster.PreviewAsWritten(t)
	}
	return cluster.Preview{}, failure
}

// placePath puts the files at o.Path among dirs, and returns the path to which
// the diff is narrowed, or "".
func placePath(reader source.Reader, dirs []source.Dir, o DiffOptions, result *DiffResult) (string, error) {
	if o.Path == "" {
		return "", nil
	}
	absolute, err := filepath.Abs(o.Path)
	if err != nil {
		return "", err
	}
	for _, dir := range dirs {
		if o.As != "" || !hostfs.Within(absolute, dir.Path) {
			continue
		}
		if i := slices.IndexFunc(dir.Files, func(f source.File) bool {
			return f.Chart != "" && slices.Contains(source.ValuesFiles(f.Chart), absolute)
		}); i >= 0 {
			return dir.Files[i].Chart, nil
		}
		// A file of a kustomization stands for all of it.
		rel, _ := filepath.Rel(dir.Path, absolute) // Both are absolute.
		if i := slices.IndexFunc(dir.Files, func(f source.File) bool { return f.Covers(rel) }); i >= 0 {
			return filepath.Join(dir.Path, dir.Files[i].Path), nil
		}
		return absolute, nil
	}

	trial, last := reader.Read(absolute), &dirs[len(dirs)-1]
	if trial.Err != nil {
		return "", fmt.Errorf("%s: %w", o.Path, trial.Err)
	}
	isFile := trial.Path != absolute
	place := path.Clean(o.As)
	if isFile {
		place = path.Clean(cmp.Or(o.As, filepath.Base(absolute)))
	}
	if !filepath.IsLocal(place) || last.Path == source.Bundled {
		return "", fmt.Errorf("%q is not a place inside a manifests directory", o.As)
	}
	last.Err, result.Place = nil, filepath.Join(last.Path, place)
	if scope := placeChart(reader, last, trial, absolute, place); scope != "" {
		return scope, nil
	}
	last.Files = slices.DeleteFunc(last.Files, func(f source.File) bool { return place == "." || hostfs.Within(f.Path, place) })
	for _, f := range trial.Files {
		f.Path = path.Join(place, f.Path)
		if isFile {
			f.Path = place
		}
		last.Files = append(last.Files, f)
	}
	return result.Place, nil
}
