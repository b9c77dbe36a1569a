package manifests

import (
	"context"
	"errors"
	"time"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/controllers/manifests/cluster"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/manifest/parse"
)

const (
	workers = 4
	// taskTimeout leaves room for webhooks, which may take 30 s.
	taskTimeout = time.Minute
	// An object of more than largeObject bytes is applied alone, as the API server makes many copies of it.
	largeObject = 256 << 10
)

type action int

const (
	actionApply action = iota
	actionRelocate
	actionRelease
	actionDelete
	actionResume
)

// task is one change to one object.
type task struct {
	action   action
	key      parse.Key
	resource cluster.Resource
	prior    cluster.Prior
	// target is set for an apply or relocation, and from for a removal.
	target *plan.Target
	from   plan.Origin
	// heir names the Helm release that may adopt an object that is released.
	heir string
	// retry tasks have no place in the order, and never hold others up.
	retry bool

	applied cluster.Applied
	err     error
}

// phase orders tasks: one starts when those of earlier phases have finished.
func (t *task) phase() int {
	const removals = 100
	if t.target == nil {
		return removals - plan.Rank(t.key.Kind)
	}
	return plan.Rank(t.key.Kind)
}

func (t *task) perform(ctx context.Context, client *cluster.Client) {
	ctx, cancel := context.WithTimeout(ctx, taskTimeout)
	defer cancel()
	switch t.action {
	case actionApply:
		t.applied, t.err = client.Apply(ctx, t.resource, t.target, t.prior)
	case actionRelocate:
		t.applied.Seen, t.err = client.Relocate(ctx, t.resource, t.target, t.prior.UID)
		t.applied.Wrote = true
	case actionRelease:
		t.err = client.Release(ctx, t.resource, t.key, t.prior.UID, t.heir)
	case actionDelete:
		t.err = client.Delete(ctx, t.resource, t.key, t.prior.UID)
	case actionResume:
		t.applied.Seen, t.err = client.Resume(ctx, t.resource, t.key, t.prior.UID)
	}
}

func (t *task) isLarge() bool { return t.target != nil && t.target.Object.Size > largeObject }

func (l *loop) dispatch(ctx context.Context) {
	for len(l.queue) > 0 && l.mayStart(l.queue[0]) {
		t := l.queue[0]
		l.queue[0], l.queue = nil, l.queue[1:]
		l.running[t.key] = t
		go func() {
			t.perform(ctx, l.client)
			_ = channel.Send(ctx, l.results, t) // once ctx has ended, nobody waits for it
		}()
	}
}

func (l *loop) mayStart(t *task) bool {
	retries := 0
	for _, other := range l.running {
		if t.isLarge() && other.isLarge() {
			return false
		}
		if other.retry {
			retries++
		} else if !t.retry && other.phase() < t.phase() {
			return false
		}
	}
	return len(l.running) < workers && (!t.retry || retries < workers/2)
}

func (l *loop) finish(t *task) {
	delete(l.running, t.key)
	switch {
	case t.action == actionResume:
		l.finishResume(t)
	case t.target != nil:
		l.finishApply(t)
	default:
		l.finishRemoval(t)
	}
	switch {
	case l.idle():
		l.planBy(time.Now())
	case len(l.queue) == 0:
		l.planSoon()
	default:
		// Retries, and changes to objects that were running, do not wait for the
		// end of a long queue.
		l.planBy(l.planned.Add(reportEvery))
	}
}

func (l *loop) finishApply(t *task) {
	now := time.Now()
	o := l.objects[t.key]
	if o == nil || o.hash != t.target.Object.Hash || o.origin != t.target.Origin {
		// The file has changed since, so the outcome is about nothing current, and
		// may have overwritten what is.
		if o != nil {
			o.applied = false
		}
		o = &object{}
	}
	if t.err != nil {
		failure := asFailure(t.err)
		if failure.Waits == cluster.OnKind {
			l.tracker.Rediscover(t.key.Kind.Group)
		}
		o.setFailure(failure, now)
		o.retry.Fail(now)
		countOperation(operationFail)
		return
	}

	seen := t.applied.Seen
	wrote := t.applied.Wrote
	l.tracker.Record(seen)
	l.progressed = now
	if seen.Pause.On && !wrote {
		return
	}
	o.autoscaled = t.applied.Autoscaled
	if t.target.Object.Once {
		l.ledger.Once[t.key.String()] = t.target.Object.Hash
	}
	switch {
	case !wrote:
		o.uncountRepair()
	case t.applied.Replaced:
		l.announce(t, seen.UID, operationReplace, "Replaced",
			"deleted and created again, because an immutable field changed in "+t.target.Place())
	case o.repairing && !o.contested():
		l.announce(t, seen.UID, operationRestore, "Restored", "put back as declared in "+t.target.Place())
	case o.repairing:
		countOperation(operationRestore)
	default:
		countOperation(operationApply)
		l.published.wrote[t.target.Origin] = true
	}
	// A webhook may strip lite's marks, and the object then never shows as Live.
	o.succeed(l.tracker.Live[t.key], now)
}

func asFailure(err error) *cluster.Failure {
	if failure, ok := errors.AsType[*cluster.Failure](err); ok {
		return failure
	}
	return &cluster.Failure{Message: err.Error()}
}

func (l *loop) finishRemoval(t *task) {
	if t.err != nil {
		if l.pruneFailures[t.key] == nil {
			l.pruneFailures[t.key] = &pruneFailure{}
		}
		l.pruneFailures[t.key].message = t.from.String() + ": " + t.key.String() + " cannot be pruned: " + t.err.Error()
		l.pruneFailures[t.key].retry.Fail(time.Now())
		countOperation(operationFail)
		return
	}
	delete(l.pruneFailures, t.key)
	delete(l.ledger.Once, t.key.String())
	delete(l.accepted, t.key)
	switch {
	case l.tracker.Live[t.key].UID != t.prior.UID:
	case t.action == actionDelete:
		l.tracker.Deleted(t.key)
	default:
		l.tracker.Forget(t.key)
	}
	if t.action == actionDelete {
		l.announce(t, t.prior.UID, operationPrune, "Pruned", "deleted, because it left "+t.from.String())
	} else {
		l.announce(t, t.prior.UID, operationRelease, "Released", "kept but no longer managed, because it left "+t.from.String())
	}
}

// announce tells of something that lite did to an object unasked.
func (l *loop) announce(t *task, uid string, op operation, reason, message string) {
	countOperation(op)
	l.log.Info(t.key.String() + " " + message)
	l.publisher.Notify(t.resource, t.key, uid, cluster.Event{Reason: reason, Message: message})
}
