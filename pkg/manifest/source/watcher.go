package source

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/lite/lite/pkg/channel"
)

const (
	// settle is how long a file must go unwritten before it is read.
	settle = 150 * time.Millisecond
	// maxDelay keeps a stream of events from putting off a scan for ever.
	maxDelay = 500 * time.Millisecond
	// Scans by size and time, and rarer ones by content, catch what inotify
	// cannot: network mounts, new mounts and lost events.
	scanEvery        = 10 * time.Second
	contentScanEvery = time.Minute
)

// Snapshot is the outcome of one scan.
type Snapshot struct {
	Dirs []Dir
	// Changed is set unless Dirs are the same as in the previous snapshot.
	Changed bool
	// At is when the scan began, and Quiet how long nothing had changed by then.
	At    time.Time
	Quiet time.Duration
}

// Watcher scans directories whenever they may have changed.
type Watcher struct {
	scanner   scanner
	log       *slog.Logger
	rescan    chan struct{}
	pollEvery time.Duration

	// notify is nil if inotify is not to be had.
	notify  *fsnotify.Watcher
	warned  bool
	writers *writers
	// places holds, for each watched directory, the names in it that matter.
	places map[string]*place
	// touched holds when each path that had an event was last written to.
	touched map[string]time.Time
	last    []Dir
	changed time.Time
}

type place struct {
	id    ID
	names map[string]bool
}

// NewWatcher watches the directories at the absolute paths roots. included
// names the files that kustomizations used when lite last ran.
func (r Reader) NewWatcher(roots []string, included map[string]bool, log *slog.Logger) *Watcher {
	return &Watcher{
		scanner:   scanner{Reader: r, roots: roots, included: included},
		log:       log,
		rescan:    make(chan struct{}, 1),
		pollEvery: scanEvery,
		touched:   map[string]time.Time{},
		writers:   &writers{open: map[string]openFile{}, abandoned: map[string]stamp{}},
	}
}

// Rescan asks for a scan soon.
func (w *Watcher) Rescan() {
	channel.Signal(w.rescan)
}

// Run sends a snapshot after every scan until ctx ends. A dead network mount
// can block it beyond that.
func (w *Watcher) Run(ctx context.Context, out chan<- Snapshot) {
	var (
		events   <-chan fsnotify.Event
		failures <-chan error
		err      error
	)
	w.notify, err = fsnotify.NewWatcher()
	if err != nil {
		w.warn(err)
	} else {
		defer func() { _ = w.notify.Close() }()
		events, failures = w.notify.Events, w.notify.Errors
	}
	w.writers.events = newCloseEvents()
	defer w.writers.events.close()

	timer := time.NewTimer(0)
	defer timer.Stop()
	var firstEvent, contentScan time.Time
	soon := func(delay time.Duration) {
		if firstEvent.IsZero() {
			firstEvent = time.Now()
		}
		timer.Reset(min(delay, maxDelay-time.Since(firstEvent)))
	}
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-events:
			if w.note(event) {
				soon(settle)
			}
		case err := <-failures:
			w.log.Debug("file events were lost, so all manifests are read again", "error", err)
			contentScan = time.Time{}
			soon(settle)
		case <-w.rescan:
			if firstEvent.IsZero() {
				soon(0)
			}
		case <-timer.C:
			byContent := time.Since(contentScan) >= contentScanEvery
			if byContent {
				contentScan = time.Now()
			}
			snapshot, again := w.scan(byContent)
			if channel.Send(ctx, out, snapshot) != nil {
				return
			}
			firstEvent = time.Time{}
			switch {
			case again:
				timer.Reset(settle)
			case isWriting(snapshot.Dirs):
				timer.Reset(maxDelay)
			default:
				timer.Reset(w.pollEvery)
			}
		}
	}
}

// note records an event, and reports whether it can matter.
func (w *Watcher) note(event fsnotify.Event) bool {
	name := filepath.Clean(event.Name)
	base := filepath.Base(name)
	if self := w.places[name]; self != nil && event.Has(fsnotify.Remove|fsnotify.Rename) {
		// The watch went with the directory.
		self.id = ID{}
		return true
	}
	parent := w.places[filepath.Dir(name)]
	if parent == nil {
		return false
	}
	isInput := parent.names[base] || parent.names[""] && !isIgnored(base) && (isManifest(base) || isKustomization(base) || isArchive(base))
	if isInput && event.Has(fsnotify.Write|fsnotify.Create) {
		w.touched[name] = time.Now()
	}
	return isInput || parent.names[""] && !isIgnored(base) && !event.Has(fsnotify.Write)
}

// scan also reports whether another scan should follow at once.
func (w *Watcher) scan(byContent bool) (snapshot Snapshot, again bool) {
	now := time.Now()
	touched := make(map[string]bool, len(w.touched))
	for name, at := range w.touched {
		busy := now.Sub(at) < settle
		touched[name], again = busy, again || busy
		if !busy {
			delete(w.touched, name)
		}
	}
	places := map[string]*place{}
	w.writers.refresh()
	dirs := w.scanner.scan(hints{byContent: byContent, touched: touched, writers: w.writers, watch: func(dir, name string) {
		if places[dir] == nil {
			places[dir] = w.watch(dir)
		}
		places[dir].names[name] = true
	}})
	for dir := range w.places {
		if places[dir] == nil && w.notify != nil {
			w.writers.events.unwatch(dir)
			_ = w.notify.Remove(dir) // Fails only if the watch has already ended.
		}
	}
	changed := w.changed.IsZero() || !sameDirs(w.last, dirs)
	if changed || again || isWriting(dirs) {
		w.changed = now
	}
	// A kustomization's inputs are watched only after they were read, so a change
	// in between shows only to a second look.
	again = again || changed && len(places) != len(w.places)
	w.places, w.last = places, dirs
	return Snapshot{Dirs: dirs, Changed: changed, At: now, Quiet: now.Sub(w.changed)}, again
}

func isWriting(dirs []Dir) bool {
	return slices.ContainsFunc(dirs, func(dir Dir) bool {
		return slices.ContainsFunc(dir.Files, func(f File) bool { return f.Writing })
	})
}

func (w *Watcher) watch(dir string) *place {
	s, _ := stat(dir)
	p := &place{id: s.id, names: map[string]bool{}}
	if old := w.places[dir]; w.notify == nil || old != nil && old.id == s.id {
		return p
	}
	// A directory that was renamed keeps its watch under the old path, and
	// inotify has only one for each.
	for name, old := range w.places {
		if name == dir || old.id == s.id {
			_ = w.notify.Remove(name)
			w.writers.events.unwatch(name)
			delete(w.places, name)
		}
	}
	w.writers.events.watch(dir)
	if err := w.notify.Add(dir); err != nil {
		p.id = ID{}
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			w.warn(err)
		}
	}
	return p
}

func (w *Watcher) warn(err error) {
	if !w.warned {
		w.warned = true
		w.log.Warn("cannot watch the manifests, so changes are found by polling: raise the fs.inotify sysctls",
			"every", w.pollEvery, "error", err)
	}
}
