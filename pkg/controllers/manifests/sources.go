package manifests

import (
	"context"
	"io"
	"net/http"
	"slices"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/status"
)

// SyncPath takes a POST, polls the sources, and answers with a list of status.Source.
const SyncPath = "/lite/manifests/sync"

// Sources fills some of the directories with bundles.
type Sources interface {
	Status() []status.Source
	Sync(context.Context, SyncOptions) error
	// KeepsData reports whether the bundle in a directory is on trial, or lite has gone back to it.
	KeepsData(dir string) bool
}

// SyncOptions are the query and the body of a request at SyncPath. All are optional.
type SyncOptions struct {
	// Source is the name of the only one to poll.
	Source string
	// Force takes a bundle that is older, is staged for other devices, or has failed the health gate.
	Force bool
	// Archive, with its Signature, stands in for what the source offers.
	Archive   io.Reader
	Signature string
}

// Placed is a declared object, and where it comes from.
type Placed struct {
	Object
	File string `json:"file"`
	// Source and Digest are empty for a local file.
	Source string `json:"source,omitempty"`
	Digest string `json:"digest,omitempty"`
}

// withSources says which bundle each file and object is from. It changes a report that is the caller's own.
func (r *Report) withSources(sources Sources, objects bool) *Report {
	if sources != nil {
		r.Sources = sources.Status()
	} else if !objects {
		return r
	}
	of := func(dir string) (name, digest string) {
		if i := slices.IndexFunc(r.Sources, func(s status.Source) bool { return s.Directory == dir }); i >= 0 {
			return r.Sources[i].Name, r.Sources[i].Digest
		}
		return "", ""
	}
	for i := range r.Files {
		r.Files[i].Source, r.Files[i].Digest = of(r.Files[i].Directory)
	}
	for _, t := range r.targets {
		placed := Placed{Object: objectOf(t.Key), File: t.Origin.String()}
		placed.Source, placed.Digest = of(t.Origin.Dir)
		r.Objects = append(r.Objects, placed)
	}
	return r
}

func (c *running) serveSync(w http.ResponseWriter, r *http.Request) {
	if c.options.Sources == nil {
		http.Error(w, "this server pulls no manifests: start it with --manifests-source", http.StatusConflict)
		return
	}
	query := r.URL.Query()
	o := SyncOptions{Source: query.Get("source"), Force: query.Has("force"), Signature: query.Get("signature")}
	if query.Has("archive") {
		o.Archive = r.Body
	}
	if err := c.options.Sources.Sync(r.Context(), o); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	admin.WriteJSON(w, c.options.Sources.Status())
}

func (l *loop) keepData() (dirs map[string]bool) {
	if l.options.Sources != nil {
		dirs = map[string]bool{}
		for _, dir := range l.options.Reader.Bundles {
			dirs[dir] = l.options.Sources.KeepsData(dir)
		}
	}
	return dirs
}

// KeepsData is that of the sources, for charts. Until a controller runs, it says yes.
func (a *Active) KeepsData(dir string) bool {
	c := a.running.Load()
	return c == nil || c.options.Sources != nil && c.options.Sources.KeepsData(dir)
}

// Refresh returns once the controller has read the directories as they are now, and reports on them.
func (a *Active) Refresh(ctx context.Context) error {
	c := a.running.Load()
	if c == nil {
		return errStopped
	}
	return c.ask(ctx, (*loop).publish)
}

// Files returns the state of a directory's files, and the releases of their charts.
func (a *Active) Files(dir string) (files []File, charts []status.Chart) {
	if report := a.Report(); report != nil {
		report = a.withCharts(report)
		files = slices.DeleteFunc(report.Files, func(f File) bool { return f.Directory != dir })
		charts = slices.DeleteFunc(slices.Clone(report.Charts), func(c status.Chart) bool { return !hostfs.Within(c.File, dir) })
	}
	return files, charts
}

// Declares reports whether any directory has the object.
func (a *Active) Declares(key parse.Key) bool {
	report := a.Report()
	return report != nil && slices.ContainsFunc(report.targets, func(t *plan.Target) bool { return t.Key == key })
}
