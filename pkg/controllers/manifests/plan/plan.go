package plan

import (
	"slices"
	"time"

	"github.com/lite/lite/pkg/manifest/parse"
)

// Live is an object in the cluster that lite has applied.
type Live struct {
	UID    string
	Origin Origin
	// Hash is that of the version last applied, and empty for a Secret.
	Hash string
	// Created is set if lite made the object, and did not find it there.
	Created bool
	// Prune is the value of the annotation lite.internal/prune.
	Prune    string
	Deleting bool
	// Finalizers has commas between them.
	Finalizers string
	Pause      Pause
	// Scaled is set if anyone has scaled it.
	Scaled bool
	// Fields is a digest of the set of fields that lite owns. The API server
	// takes a field out of that set when anyone else changes or removes it.
	Fields string
}

// Pause is a person's wish that lite leave an object alone.
type Pause struct {
	On bool
	// For is zero until further notice. It counts from Since, in Unix seconds.
	For   time.Duration
	Since int64
}

// Cut says how sure it is that a file's end is missing.
type Cut int

// A file that is MaybeCut counts as cut off only if it has lost objects.
const (
	Whole Cut = iota
	MaybeCut
	LikelyCut
)

// Input is everything a decision rests on.
type Input struct {
	*Declared
	Live map[parse.Key]Live
	// Defined maps the names of CRDs to their kinds, for the kinds in use.
	Defined map[string]parse.Kind
	// Unapplied holds the targets that are not in the cluster as declared.
	Unapplied map[parse.Key]bool
	// Holds are the directories that are held, by path.
	Holds map[string]Reason
	// Vouched holds the objects that were seen in their directory after its hold
	// began, and so are outside it.
	Vouched map[parse.Key]bool
	// Quiet is how long no directory has changed.
	Quiet time.Duration
	// Confirmed lifts the holds that are Confirmable and the wait for quiet.
	// ConfirmedProtected lifts ProtectedKind too.
	Confirmed, ConfirmedProtected bool
	// Accepted holds the objects whose deletion was confirmed, and then put off by a hold that is Passing.
	Accepted map[parse.Key]bool
	// KeepData holds the directories whose objects of protected kinds stay, whatever their annotations allow.
	KeepData map[string]bool
	// CutOff holds the files whose end may be missing.
	CutOff map[Origin]Cut
	// Finalized maps the CRDs that have left to one of their objects that has finalizers.
	Finalized map[parse.Key]string
	// Users maps what pods need to one of those.
	Users map[parse.Key]string
}

// Held is an object that stays although its file no longer asks for it.
type Held struct {
	Key    parse.Key
	Reason Reason
	// Cause is the file or directory that the reason is about, if any.
	Cause string
}

// Plan is what to do.
type Plan struct {
	// Apply lists the targets to keep applied, in order.
	Apply []*Target
	// Delete and Release list objects that left, in order. A released object
	// stays in the cluster and is no longer lite's.
	Delete, Release []parse.Key
	Held            []Held
	// Holds are those of Input.Holds that still hold something.
	Holds map[string]Reason
	// Wait is how much more quiet the next removal needs, or 0 if none waits.
	Wait time.Duration
	// Shortened are those of Input.CutOff that count as cut off.
	Shortened map[Origin]bool
}

// DueForDeletion lists what is to be deleted, now or once a custom object has gone.
func (p Plan) DueForDeletion() []parse.Key {
	keys := slices.Clone(p.Delete)
	for _, h := range p.Held {
		if h.Reason == AwaitsFinalizers {
			keys = append(keys, h.Key)
		}
	}
	return keys
}
