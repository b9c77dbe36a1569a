package manifests

import (
	"maps"
	"slices"
	"time"

	"github.com/lite/lite/pkg/controllers/manifests/cluster"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
)

// pruneFailure is a removal that failed.
type pruneFailure struct {
	message string
	retry   cluster.Backoff
}

// syncObjects gives each target its object, and drops the others.
func (l *loop) syncObjects() {
	maps.DeleteFunc(l.objects, func(key parse.Key, _ *object) bool { return l.declared.ByKey[key] == nil })
	added := map[plan.Origin][]*plan.Target{}
	for _, t := range l.declared.Targets {
		if l.objects[t.Key] == nil {
			l.objects[t.Key] = &object{}
			added[t.Origin] = append(added[t.Origin], t)
		}
		l.objects[t.Key].retarget(t)
	}
	// What is as its file's record describes it needs no request, which makes a
	// restart cheap.
	for origin, targets := range added {
		if fingerprint(targets, l.tracker.Live) != l.published.files[origin].fingerprint {
			continue
		}
		for _, t := range targets {
			// Only an apply finds out whether one that was scaled still has its autoscaler.
			if live := l.tracker.Live[t.Key]; live.Hash == t.Object.Hash && live.Origin == origin && !t.Object.Once && !live.Scaled {
				l.objects[t.Key].succeed(live, time.Now())
			}
		}
	}
}

// enqueue turns the plan into the tasks that are due. Repairs go first, so that
// a large copy does not delay them, and retries last, so that they delay nothing.
func (l *loop) enqueue() {
	now := time.Now()
	var repairs, fresh, retries []*task
	for _, target := range l.plan.Apply {
		switch t := l.applyTask(target, now); {
		case t == nil:
		case t.retry:
			retries = append(retries, t)
		case l.objects[t.key].repairing:
			repairs = append(repairs, t)
		default:
			fresh = append(fresh, t)
		}
	}

	pruneFailures := map[parse.Key]*pruneFailure{}
	for _, t := range l.removalTasks(l.plan.Release, l.plan.Delete) {
		r := l.pruneFailures[t.key]
		if r != nil {
			pruneFailures[t.key], t.retry = r, true
		}
		switch {
		case l.running[t.key] != nil:
		case r == nil:
			fresh = append(fresh, t)
		case r.retry.Due(now):
			retries = append(retries, t)
		default:
			l.planBy(r.retry.At)
		}
	}
	l.pruneFailures = pruneFailures
	l.queue = slices.Concat(l.resumeTasks(now), repairs, fresh, retries)
}

// applyTask returns the task that a target needs now, if any.
func (l *loop) applyTask(t *plan.Target, now time.Time) *task {
	o := l.objects[t.Key]
	if l.running[t.Key] != nil {
		return nil
	}
	live, exists := l.tracker.Live[t.Key]
	if live.Pause.On {
		o.edited = true
		return nil
	}
	action := actionApply
	if t.Object.Once && l.ledger.Once[t.Key.String()] == t.Object.Hash {
		o.applied = true
		if !exists || live.Origin == t.Origin {
			o.clearFailure()
			return nil
		}
		action = actionRelocate
	} else if o.checkDrift(live, now); o.applied {
		if o.contested() {
			l.planBy(o.repaired.Add(driftWindow))
		}
		return nil
	}

	resource, obstacle := l.tracker.ResourceFor(t.Object)
	if obstacle == nil && live.Deleting {
		obstacle = cluster.ErrDeleting
	}
	if obstacle != nil {
		o.setFailure(obstacle, now)
	}
	if l.expects(t, o, now) {
		l.planBy(o.failingSince.Add(expectedWait))
	}
	switch {
	case obstacle != nil, o.failure != nil && o.failure.Final:
		return nil
	case now.Before(o.repairAfter):
		l.planBy(o.repairAfter)
		return nil
	case !o.retry.Due(now):
		l.planBy(o.retry.At)
		return nil
	}
	return &task{
		action: action, key: t.Key, resource: resource, target: t, prior: o.prior(live),
		retry: o.failure != nil && !l.expects(t, o, now),
	}
}

// expects reports whether an object's failure is a normal step on its way.
func (l *loop) expects(t *plan.Target, o *object, now time.Time) bool {
	if o.failure == nil || now.Sub(o.failingSince) >= expectedWait {
		return false
	}
	provider := providerOf(l.declared, t, o.failure)
	if provider == nil {
		return o.failure.Expected
	}
	failure := l.objects[provider.Key].failure
	return failure == nil || failure.Expected
}

// providerOf returns the declared CRD or Namespace for which a target waits.
func providerOf(declared *plan.Declared, t *plan.Target, failure *cluster.Failure) *plan.Target {
	switch failure.Waits {
	case cluster.OnKind:
		return declared.Definitions[t.Key.Kind]
	case cluster.OnNamespace:
		return declared.ByKey[parse.Key{Kind: parse.Namespace, Name: t.Key.Namespace}]
	}
	return nil
}

func (l *loop) removalTasks(release, remove []parse.Key) []*task {
	var tasks []*task
	for i, key := range slices.Concat(release, remove) {
		resource, current := l.tracker.Watched(key.Kind)
		if !current {
			continue
		}
		live := l.tracker.Live[key]
		t := &task{action: actionDelete, key: key, resource: resource, prior: cluster.Prior{UID: live.UID}, from: live.Origin}
		if i < len(release) {
			t.action = actionRelease
			if file, inherited := l.declared.Heir(live.Origin); inherited && !file.Included {
				t.heir = chart.ReleaseName(file.Chart)
			}
		}
		tasks = append(tasks, t)
	}
	return tasks
}

func (l *loop) dependencies() map[cluster.Dependency]bool {
	all := map[cluster.Dependency]bool{}
	for _, o := range l.objects {
		if d := o.dependency(); d != "" {
			all[d] = true
		}
	}
	if slices.ContainsFunc(l.plan.Held, func(h plan.Held) bool { return h.Reason == plan.UsedByPods }) {
		all[cluster.OnPods] = true
	}
	return all
}

// retryWaiting ends the back-off of whatever waits for something that changed.
func (l *loop) retryWaiting(changed map[cluster.Dependency]bool) {
	if changed[cluster.OnKind] {
		l.tracker.RetryNow()
	}
	l.usage.stale = l.usage.stale || changed[cluster.OnPods]
	for _, o := range l.objects {
		if changed[o.dependency()] {
			o.retry, o.applied = cluster.Backoff{}, false
		}
	}
	l.planSoon()
}
