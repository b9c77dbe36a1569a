package source

import "time"

const (
	// stalledAfter is how long a writer must leave an open file alone to count as stalled.
	stalledAfter = time.Second
	// Setting a file's time looks to inotify like a write that is never closed. So, where the kernel cannot be asked,
	// a file that has not changed for trustEventsFor is read.
	trustEventsFor = 10 * time.Minute
)

// writers knows which files are open for writing.
type writers struct {
	events *closeEvents
	// open holds, by real path, the files that were found open.
	open map[string]openFile
	// abandoned holds the files that a stalled writer closed with nothing added, as a copy does when its link fails.
	abandoned map[string]stamp
}

type openFile struct {
	stamp   stamp
	since   time.Time
	stalled bool
}

// has reports whether a file is still being written.
func (w *writers) has(real string) bool {
	now, _ := stat(real)
	file, known := w.open[real]
	if file.stamp != now {
		file = openFile{stamp: now, since: time.Now()}
	}
	isOpen, certain := openForWriting(real)
	if !certain {
		isOpen = w.events.unclosed(real) && time.Since(file.since) < trustEventsFor
	}
	if isOpen {
		file.stalled = time.Since(file.since) >= stalledAfter
		w.open[real] = file
		return true
	}
	delete(w.open, real)
	if known && file.stalled {
		w.abandoned[real] = now
	} else if w.abandoned[real] != now {
		delete(w.abandoned, real)
	}
	return false
}

// gaveUp reports whether the last writer of a file, which has was asked about, abandoned it.
func (w *writers) gaveUp(real string) bool {
	_, abandoned := w.abandoned[real]
	return abandoned
}

// isOpen reports whether the file was being written when has was last asked. A nil w knows of none.
func (w *writers) isOpen(real string) bool {
	if w == nil {
		return false
	}
	_, open := w.open[real]
	return open
}

// refresh asks again about the files that were being written.
func (w *writers) refresh() {
	for real := range w.open {
		w.has(real)
	}
}
