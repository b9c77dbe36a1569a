package manifests

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/lite/lite/pkg/controllers/manifests/cluster"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/manifest/source"
)

const (
	recordOfFile    = "file"
	recordOfSummary = "summary"
	// maxRecordLines keeps a record far below the size limit of a ConfigMap.
	maxRecordLines = 200
)

// published remembers what was last shown, so that only news is written or logged.
type published struct {
	files map[plan.Origin]fileRecord
	// wrote holds the files from which something was written since their record.
	wrote  map[plan.Origin]bool
	logged map[string]bool
	// whole holds the versions of files that a person has vouched for.
	whole map[*source.Content]bool
	// cutShort is set while the first pass goes on after lite became ready.
	cutShort bool
}

type fileRecord struct {
	cluster.Record
	name        string
	fingerprint string
	lastChange  time.Time
	end         fileEnd
}

func newPublished(records map[string]cluster.Record) *published {
	s := &published{files: map[plan.Origin]fileRecord{}, wrote: map[plan.Origin]bool{}}
	for name, record := range records {
		if record.Label == recordOfFile {
			lastChange, _ := time.Parse(time.RFC3339, record.Data["lastChange"]) // Zero if someone edited it.
			origin := plan.Origin{Dir: record.Data["directory"], File: record.Data["path"]}
			s.files[origin] = fileRecord{record, name, record.Data["fingerprint"], lastChange, fileEndOf(record.Data)}
		}
	}
	return s
}

func (s *published) included() map[string]bool {
	included := map[string]bool{}
	for origin, record := range s.files {
		if State(record.Data["state"]) == StateIncluded {
			included[origin.String()] = true
		}
	}
	return included
}

// fingerprint digests the state in which a file's objects are in the cluster.
func fingerprint(targets []*plan.Target, live map[parse.Key]plan.Live) string {
	hash := sha256.New()
	for _, t := range targets {
		if object := live[t.Key]; !t.Object.Once {
			_, _ = io.WriteString(hash, object.UID+object.Hash+object.Fields+"\n")
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:12])
}

// publish shows the present state everywhere, and ends the first pass.
func (l *loop) publish() {
	report, pending := l.describe()
	first := !l.isReady()
	stalled := time.Since(l.progressed) >= firstPassPatience
	l.published.cutShort = len(pending) > 0 && (l.published.cutShort || first && stalled)
	if l.published.cutShort {
		report.Errors = append(report.Errors, "the first pass over the manifests is held up: see `lite manifests list`")
	}
	changed := l.updateRecords(report, pending)
	l.report.Store(report)
	l.reported = time.Now()
	setGauges(report)
	l.logProblems(report)
	if len(l.queue) == 0 {
		l.forgetBodies()
	}

	switch {
	case first && (len(pending) == 0 || stalled):
		if s := report.Summary(); s.Files > 0 {
			l.log.Info("applied the manifests", "files", s.Files, "objects", s.Objects, "applied", s.Applied)
		}
		l.markReady()
	case !first:
		for _, f := range changed {
			l.log.Info("applied a manifest", "file", f.Name(), "objects", f.Applied)
		}
	}
}

// updateRecords hands the publisher its records, fills in each file's last
// change, and returns the files that have just been applied.
func (l *loop) updateRecords(report *Report, pending map[plan.Origin]int) (applied []*File) {
	targets := make(map[plan.Origin][]*plan.Target, len(report.Files))
	for _, t := range l.declared.Targets {
		targets[t.Origin] = append(targets[t.Origin], t)
	}
	files := make(map[plan.Origin]fileRecord, len(report.Files))
	records := make(map[string]cluster.Record, len(report.Files)+1)
	for i := range report.Files {
		f := &report.Files[i]
		origin := plan.Origin{Dir: f.Directory, File: f.Path}
		record, exists := l.published.files[origin]
		if pending[origin] == 0 {
			digest := ""
			if f.State == StateApplied {
				digest = fingerprint(targets[origin], l.tracker.Live)
			}
			wrote, end := l.published.wrote[origin], record.end.after(f.content, l.plan.Shortened[origin])
			if wrote || !maps.Equal(record.Data, fileData(f, digest, record.lastChange, end)) {
				isNews := wrote || State(record.Data["state"]) != f.State
				record, exists = newFileRecord(f, digest, end, isNews), true
				if isNews && f.State == StateApplied {
					applied = append(applied, f)
				}
			}
			delete(l.published.wrote, origin)
		}
		if exists {
			f.LastChange, files[origin], records[record.name] = record.lastChange, record, record.Record
		}
	}
	if record, needed := summaryRecord(report); needed {
		records["lite-manifests"] = record
	}
	l.published.files = files
	l.publisher.Set(records)
	return applied
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func newFileRecord(f *File, fingerprint string, end fileEnd, isNews bool) fileRecord {
	now := time.Now().UTC().Truncate(time.Second)
	record := cluster.Record{Label: recordOfFile, Data: fileData(f, fingerprint, now, end)}
	switch {
	case len(f.Errors) > 0:
		record.Event = cluster.Event{Warning: true, Reason: "NotApplied", Message: f.Errors[0].String()}
	case isNews && f.State == StateApplied:
		record.Event = cluster.Event{Reason: "Applied", Message: "applied " + english.Plural(f.Applied, "object", "") + " from " + f.Name()}
	}
	// The hash keeps apart paths that have the same slug.
	const maxSlug = 38
	slug := notInName.ReplaceAllString(strings.ToLower(f.Path), "-")
	sum := sha256.Sum256([]byte(f.Directory + "\x00" + f.Path))
	name := fmt.Sprintf("lite-manifest-%s-%x", slug[:min(len(slug), maxSlug)], sum[:5])
	return fileRecord{record, name, fingerprint, now, end}
}

func fileData(f *File, fingerprint string, lastChange time.Time, end fileEnd) map[string]string {
	data := map[string]string{
		"directory":  f.Directory,
		"path":       f.Path,
		"state":      string(f.State),
		"objects":    strconv.Itoa(f.Objects),
		"lastChange": lastChange.Format(time.RFC3339),
	}
	end.addTo(data)
	if fingerprint != "" {
		data["fingerprint"] = fingerprint
	}
	if len(f.Errors) > 0 {
		data["errors"] = joinLines(f.Errors, Problem.String)
	}
	return data
}

// summaryRecord holds what belongs to no file.
func summaryRecord(r *Report) (record cluster.Record, needed bool) {
	record = cluster.Record{Label: recordOfSummary, Data: map[string]string{}}
	if problems := r.GeneralProblems(); len(problems) > 0 {
		record.Data["errors"] = joinLines(problems, func(line string) string { return line })
		record.Event = cluster.Event{Warning: true, Reason: "Degraded", Message: problems[0]}
	}
	if len(r.Held) > 0 {
		record.Data["held"] = joinLines(r.Held, func(h Held) string { return h.String() + " " + string(h.Reason) })
	}
	return record, len(record.Data) > 0
}

func joinLines[T any](items []T, line func(T) string) string {
	var lines []string
	for i, item := range items {
		if i == maxRecordLines {
			lines = append(lines, fmt.Sprintf("and %d more", len(items)-i))
			break
		}
		lines = append(lines, line(item))
	}
	return strings.ToValidUTF8(strings.Join(lines, "\n"), "?")
}

var digits = regexp.MustCompile(`\d+`)

// logProblems logs each problem once for as long as it lasts.
func (l *loop) logProblems(report *Report) {
	const maxLines = 20
	logged, news := map[string]bool{}, 0
	note := func(id, line string) {
		if !l.published.logged[id] && !logged[id] {
			news++
			if news <= maxLines {
				l.log.Warn(line)
			}
		}
		logged[id] = true
	}
	// Ports and durations differ between retries of the same failure.
	for _, line := range report.GeneralProblems() {
		note(digits.ReplaceAllString(line, ""), line)
	}
	for _, f := range report.Files {
		for _, p := range f.Errors {
			note(fmt.Sprint(p.File, p.Line, p.Object, digits.ReplaceAllString(p.Message, "")), p.String())
		}
	}
	if news > maxLines {
		l.log.Warn(fmt.Sprintf("%d more problems with manifests: see `lite manifests list`", news-maxLines))
	}
	l.published.logged = logged
}

// forgetBodies frees the content of every file that needs no more applying.
func (l *loop) forgetBodies() {
	needed := map[*source.Content]bool{}
	for _, t := range l.plan.Apply {
		if !l.objects[t.Key].applied {
			needed[t.Content()] = true
		}
	}
	source.ForgetAllBut(needed)
}
