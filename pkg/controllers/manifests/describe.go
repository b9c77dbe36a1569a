package manifests

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/lite/lite/pkg/controllers/manifests/cluster"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/manifest/source"
)

// describeFiles reports what can be told from the files alone. The map points
// into the report.
func describeFiles(declared *plan.Declared) (*Report, map[plan.Origin]*File) {
	report := newReport(nil)
	report.targets = declared.Targets
	for _, dir := range declared.Dirs {
		if dir.Path != source.Bundled {
			report.Directories = append(report.Directories, Directory{dir.Path, directoryError(dir.Err)})
		}
		for _, file := range dir.Files {
			report.Files = append(report.Files, describeFile(dir.Path, file))
		}
	}
	files := make(map[plan.Origin]*File, len(report.Files))
	for i := range report.Files {
		f := &report.Files[i]
		files[plan.Origin{Dir: f.Directory, File: f.Path}] = f
	}
	for _, t := range declared.Targets {
		files[t.Origin].Overridden--
	}
	declared.DuplicateErrors(func(t *plan.Target, message string) {
		files[t.Origin].Overridden--
		files[t.Origin].fail(StateFailed, t, 0, message)
	})
	return report, files
}

func directoryError(err error) string {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, fs.ErrNotExist):
		return "the directory does not exist: create or mount it"
	}
	return fmt.Sprintf("the directory cannot be read: %v", err)
}

func describeFile(dir string, file source.File) File {
	f := File{Directory: dir, Path: file.Path, Objects: len(file.Objects), content: file.Content}
	switch {
	case file.Included:
		f.State = StateIncluded
	case file.Skipped:
		f.State = StateSkipped
	case file.Empty:
		f.State = StateEmpty
	case len(file.Errors) > 0:
		f.State = StateInvalid
		for _, err := range file.Errors {
			f.Errors = append(f.Errors, Problem{File: f.Name(), Line: err.Line, Message: err.Message})
		}
	default:
		// Each object counts as overridden until it is found among the targets.
		f.State, f.Overridden = StateApplied, f.Objects
	}
	if file.Writing {
		f.worsen(StateWriting)
	}
	return f
}

func (f *File) worsen(state State) {
	if slices.Index(states, state) > slices.Index(states, f.State) {
		f.State = state
	}
}

func (f *File) fail(state State, t *plan.Target, line int, message string) {
	f.worsen(state)
	f.Errors = append(f.Errors, Problem{f.Name(), cmp.Or(line, t.Object.Line), t.Key.String(), message})
}

func (r *Report) sortErrors() {
	for _, f := range r.Files {
		slices.SortStableFunc(f.Errors, func(a, b Problem) int {
			return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Object, b.Object))
		})
	}
}

// describe reports the present state, and counts the objects still on their way.
func (l *loop) describe() (report *Report, pending map[plan.Origin]int) {
	now := time.Now()
	report, files := describeFiles(l.declared)
	pending = map[plan.Origin]int{}
	for _, t := range l.declared.Targets {
		files[t.Origin].Overridden++
	}
	for _, t := range l.plan.Apply {
		f, o := files[t.Origin], l.objects[t.Key]
		f.Overridden--
		switch obstacle := l.chartObstacle(t); {
		case l.tracker.Live[t.Key].Pause.On:
			f.worsen(StatePaused)
		case obstacle != nil:
			f.fail(StateFailed, t, 0, obstacle.Error())
		case o.failure != nil && !l.expects(t, o, now):
			state := StateFailed
			if o.failure.Waits != "" || o.failure == cluster.ErrDeleting {
				state = StateWaiting
			}
			f.fail(state, t, o.failure.Line, o.failure.Message)
		case o.contested() && o.deleted:
			f.fail(StateContested, t, 0, "it keeps being deleted, so lite backs off: see its events for who does that, "+
				"or annotate it "+parse.AnnotationApply+": once; for a Job that should repeat, use a CronJob")
		case o.contested():
			lastWriter := "another writer"
			if o.lastWriter != "" {
				lastWriter = fmt.Sprintf("%q", o.lastWriter)
			}
			f.fail(StateContested, t, 0, lastWriter+" keeps changing it, so lite backs off: "+
				"take the contested field out of the file, or name it in the annotation "+parse.AnnotationIgnore)
		case o.applied && (t.Object.Once || o.matches(l.tracker.Live[t.Key])):
			f.Applied++
			if t.Key.Kind == parse.HelmChart && l.chartsErr == nil && l.tracker.Live[t.Key].UID != "" {
				f.charts = append(f.charts, t)
			}
		default:
			f.worsen(StatePending)
			pending[t.Origin]++
		}
	}
	l.describeWriters(files, now)
	report.sortErrors()
	report.Held, report.Paused, report.Deleting = heldOf(l.plan.Held, l.tracker.Live), l.paused(), l.deleting(now)

	report.Errors = l.tracker.Unlisted()
	for _, r := range l.pruneFailures {
		report.Errors = append(report.Errors, r.message)
	}
	if l.ledger.err != nil {
		report.Errors = append(report.Errors, l.ledger.err.Error())
	}
	slices.Sort(report.Errors)
	return report, pending
}

// writePatience is how long a file may be open for writing before that is a problem.
const writePatience = 30 * time.Second

func (l *loop) describeWriters(files map[plan.Origin]*File, now time.Time) {
	since := map[plan.Origin]time.Time{}
	for origin, f := range files {
		if f.State != StateWriting {
			continue
		}
		since[origin] = cmp.Or(l.writingSince[origin], now)
		if deadline := since[origin].Add(writePatience); now.Before(deadline) {
			l.planBy(deadline)
		} else {
			f.Errors = append(f.Errors, Problem{File: f.Name(), Message: "a program still has the file open for writing, " +
				"so it is not read and nothing is pruned: let the copy finish, or end that program and copy it again"})
		}
	}
	l.writingSince = since
}
