package manifests

import (
	"cmp"
	"time"

	"github.com/lite/lite/pkg/controllers/manifests/cluster"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
)

const (
	// expectedWait is how long a failure that should pass by itself, such as a
	// CRD that is not established yet, goes unreported.
	expectedWait = 10 * time.Second

	// After freeRepairs repairs, each less than driftWindow after the one before, the object is
	// contested, and lite waits ever longer before the next.
	freeRepairs        = 5
	driftWindow        = time.Minute
	firstContestedWait = 2 * time.Second
	maxContestedWait   = 5 * time.Minute
)

// object is the progress of one declared object.
type object struct {
	// hash and origin say which declaration the rest is about.
	hash   string
	origin plan.Origin

	// applied is set while the cluster is as lite left it, with uid and fields.
	applied     bool
	uid, fields string
	created     bool

	failure      *cluster.Failure
	failingSince time.Time
	retry        cluster.Backoff

	// repairing is set from drift until its repair.
	repairing bool
	// edited is set if it may have drifted from an earlier text, as in a pause.
	edited bool
	// deleted is set if the last drift was a deletion.
	deleted  bool
	repairs  int
	repaired time.Time
	// repairAfter is when the next repair may start. Nothing but an edit of the object ends it early.
	repairAfter time.Time
	// autoscaled is set while its replicas are left to an autoscaler.
	autoscaled bool
	// lastWriter is the field manager that last changed the object.
	lastWriter string
}

// retarget starts afresh if the declaration has changed.
func (o *object) retarget(t *plan.Target) {
	if o.hash != t.Object.Hash || o.origin != t.Origin {
		*o = object{hash: t.Object.Hash, origin: t.Origin, uid: o.uid, created: o.created, edited: o.edited || o.repairing}
	}
}

func (o *object) succeed(live plan.Live, now time.Time) {
	if o.repairing {
		o.repaired = now
	}
	o.applied, o.repairing, o.edited = true, false, false
	o.uid, o.fields, o.created = live.UID, live.Fields, live.Created
	o.clearFailure()
}

// uncountRepair takes back a repair that had nothing to put right, as others had only filled in what is theirs.
func (o *object) uncountRepair() {
	if o.repairing {
		o.repairs, o.repairing = o.repairs-1, false
	}
}

func (o *object) clearFailure() {
	o.failure, o.retry = nil, cluster.Backoff{}
}

func (o *object) setFailure(f *cluster.Failure, now time.Time) {
	if o.failure == nil {
		o.failingSince = now
	}
	o.failure = f
}

// notice takes in a change that someone else made.
func (o *object) notice(seen cluster.Seen) {
	o.lastWriter = seen.Writer
	// A claim that waits for its volume has been written, so another try is another write.
	if !seen.Owned && o.failure != nil && o.failure.Waits != cluster.OnVolume {
		// What stood in the way is gone.
		o.retry = cluster.Backoff{}
	}
}

// checkDrift starts a repair if the cluster is no longer as lite left it.
func (o *object) checkDrift(live plan.Live, now time.Time) {
	if !o.repairing && now.Sub(o.repaired) >= driftWindow {
		o.repairs = 0
	}
	if !o.applied || o.matches(live) {
		return
	}
	o.applied, o.repairing, o.deleted = false, true, live.UID != o.uid || live.Deleting
	o.repairs++
	if o.contested() {
		const maxShift = 16
		o.repairAfter = now.Add(min(firstContestedWait<<min(o.repairs-freeRepairs-1, maxShift), maxContestedWait))
	}
}

func (o *object) matches(live plan.Live) bool {
	return live.UID == o.uid && live.Fields == o.fields && !live.Deleting
}

func (o *object) contested() bool { return o.repairs > freeRepairs }

func (o *object) prior(live plan.Live) cluster.Prior {
	if live.UID == "" {
		return cluster.Prior{UID: o.uid, Created: o.created, Repair: o.repairing}
	}
	return cluster.Prior{
		UID: live.UID, Created: live.Created || live.UID == o.uid && o.created, Exists: true, Repair: o.repairing || o.edited,
	}
}

// dependency returns what may call for another apply of the object, or "".
func (o *object) dependency() cluster.Dependency {
	switch {
	case o.failure != nil:
		return cmp.Or(o.failure.CuredBy, o.failure.Waits)
	case o.autoscaled:
		return cluster.OnAutoscaler
	}
	return ""
}
