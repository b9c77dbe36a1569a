package plan

import (
	"errors"
	"io/fs"

	"github.com/lite/lite/pkg/manifest/source"
)

// Reason says why an object that left its directory stays in the cluster. The
// values appear in JSON output and in the cluster, so they must not change.
type Reason string

// Reasons that hold a whole directory. They outlast their cause: files that
// appear later do not lift them.
const (
	DirMissing      Reason = "DirectoryMissing"
	DirUnreadable   Reason = "DirectoryUnreadable"
	DirEmpty        Reason = "DirectoryEmpty"
	DirUnmounted    Reason = "DirectoryUnmounted"
	DirUnconfigured Reason = "DirectoryNotConfigured"
	Restored        Reason = "Restored"
	RecordLost      Reason = "RecordLost"
	OtherServer     Reason = "OtherServer"
)

// Reasons that last as long as their cause.
const (
	FileSkipped      Reason = "FileSkipped"
	FileUnreadable   Reason = "FileUnreadable"
	FileWriting      Reason = "FileWriting"
	FileFailing      Reason = "FileFailing"
	MayHaveMoved     Reason = "MayHaveMoved"
	ProtectedKind    Reason = "ProtectedKind"
	InUse            Reason = "InUse"
	Marked           Reason = "MarkedKeep"
	FileCutOff       Reason = "FileCutOff"
	Paused           Reason = "Paused"
	UsedByPods       Reason = "UsedByPods"
	AwaitsFinalizers Reason = "AwaitsFinalizers"
)

var explanations = map[Reason]string{
	DirMissing:       "the directory was missing",
	DirUnreadable:    "the directory could not be read",
	DirEmpty:         "the directory was found empty, as an unmounted one is",
	DirUnmounted:     "a file system under the directory was unmounted",
	DirUnconfigured:  "the directory is no longer configured, or is another server's",
	Restored:         "the datastore was restored from a backup",
	RecordLost:       "lite's record of the manifests was lost",
	OtherServer:      "another server applied the manifests before, and may have files that this one lacks",
	FileSkipped:      "the file is skipped",
	FileUnreadable:   "the file is empty, invalid or unreadable",
	FileWriting:      "a file is being written",
	FileFailing:      "what may replace it in this file is not applied yet",
	MayHaveMoved:     "it may have moved into this file, which is empty, invalid or unreadable",
	ProtectedKind:    "deleting this kind takes data with it",
	InUse:            "deleting it would delete objects that are declared or held",
	FileCutOff:       "the file looks cut off, as when a copy breaks",
	Paused:           "it is paused",
	UsedByPods:       "pods need it, and it goes when they do",
	AwaitsFinalizers: "a custom object with finalizers may need it, and it goes when that has",
	Marked:           `it is marked lite.internal/prune: "false"`,
}

// Explain returns the reason in words.
func (r Reason) Explain() string { return explanations[r] }

// Confirmable reports whether a person's plain word lifts the hold.
func (r Reason) Confirmable() bool {
	switch r {
	case FileSkipped, FileUnreadable, FileWriting, ProtectedKind, InUse, Marked, Paused, UsedByPods, AwaitsFinalizers:
		return false
	}
	return true
}

// OfOwnFile reports whether the object may well be in its file still.
func (r Reason) OfOwnFile() bool { return r == FileSkipped || r == FileUnreadable || r == FileWriting }

// Passing reports whether the hold only puts off a deletion that is decided.
func (r Reason) Passing() bool { return r == UsedByPods || r == AwaitsFinalizers || r == InUse }

// Suspect returns why the absence of files from a directory cannot be taken
// for their deletion, or "". before is the previous scan, and nil at start.
func Suspect(before *source.Dir, now source.Dir) Reason {
	switch {
	case now.Path == source.Bundled:
		return ""
	case errors.Is(now.Err, fs.ErrNotExist):
		return DirMissing
	case now.Err != nil:
		return DirUnreadable
	case before != nil && before.Err == nil && before.ID.Device != now.ID.Device:
		return DirUnmounted
	case len(now.Files) == 0 && (before == nil || before.ID != now.ID):
		return DirEmpty
	}
	return ""
}
