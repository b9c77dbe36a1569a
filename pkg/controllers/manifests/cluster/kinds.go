package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/manifest/source"
)

// trackedKind is a kind of which lite may own objects.
type trackedKind struct {
	Resource
	// cancel is set while the kind is listed and watched.
	cancel context.CancelFunc
	err    error
	retry  Backoff
}

func (k *trackedKind) stop() {
	if k.cancel != nil {
		k.cancel()
		k.cancel = nil
	}
}

// servedVersion is what discovery last said about a group version.
type servedVersion struct {
	kinds map[string]Resource
	err   error
	retry Backoff
}

// Wanted is the set of types that files use.
type Wanted map[schema.GroupVersionKind]bool

// WantedBy returns the types of the objects that dirs ask to have applied.
func WantedBy(dirs []source.Dir) Wanted {
	wanted := Wanted{}
	for _, dir := range dirs {
		for _, file := range dir.Files {
			for i := 0; i < len(file.Objects) && !file.Skipped && !file.Included; i++ {
				wanted[typeOf(&file.Objects[i])] = true
			}
		}
	}
	return wanted
}

func typeOf(o *parse.Object) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: o.Key.Kind.Group, Version: o.Version, Kind: o.Key.Kind.Kind}
}

// Sync finds the wanted types in the API, and lists and watches every kind that
// needs it. It returns whether the answers of Scope may have changed, and when
// to call it again for what failed.
func (t *Tracker) Sync(ctx context.Context, wanted Wanted) (changed bool, next time.Time) {
	for gvk := range wanted {
		served := t.lookUp(ctx, gvk)
		r, found := served.kinds[gvk.Kind]
		if !found {
			next = Earliest(next, served.retry.At)
			continue
		}
		if kind := t.kinds[r.kind()]; kind == nil || kind.Version == r.Version && kind.Resource != r {
			if kind != nil {
				kind.stop()
			}
			t.kinds[r.kind()], changed = &trackedKind{Resource: r}, true
		}
	}
	for name, kind := range t.kinds {
		if kind.cancel == nil && kind.retry.Due(time.Now()) {
			changed = true
			if gone := t.reload(ctx, kind); gone {
				t.drop(name)
				delete(t.kinds, name)
				next = time.Now()
				continue
			}
		}
		if kind.cancel == nil {
			next = Earliest(next, kind.retry.At)
		}
	}
	return changed, next
}

func (t *Tracker) lookUp(ctx context.Context, gvk schema.GroupVersionKind) *servedVersion {
	served := t.served[gvk.GroupVersion()]
	if served == nil {
		served = &servedVersion{}
		t.served[gvk.GroupVersion()] = served
	}
	if _, found := served.kinds[gvk.Kind]; found || !served.retry.Due(time.Now()) {
		return served
	}
	var kinds map[string]Resource
	began := time.Now()
	kinds, served.err = t.client.discover(ctx, gvk.GroupVersion())
	if served.err == nil {
		served.kinds = kinds
	}
	if _, found := served.kinds[gvk.Kind]; !found {
		served.retry.FailAfter(began, time.Now())
	}
	return served
}

// reload lists a kind again, and reports whether the API no longer has it.
func (t *Tracker) reload(ctx context.Context, kind *trackedKind) (gone bool) {
	began := time.Now()
	kind.err = t.load(ctx, kind)
	if apierrors.IsNotFound(kind.err) {
		t.Rediscover(kind.Group)
		r, found, err := t.client.find(ctx, kind.kind())
		if err == nil && !found {
			return true
		}
		if found {
			kind.Resource = r
			kind.err = t.load(ctx, kind)
		}
	}
	if kind.err != nil {
		kind.retry.FailAfter(began, time.Now())
	} else {
		kind.retry = Backoff{}
	}
	return false
}

// Rediscover discards what is known about the versions of a group.
func (t *Tracker) Rediscover(group string) {
	maps.DeleteFunc(t.served, func(gv schema.GroupVersion, _ *servedVersion) bool { return gv.Group == group })
}

// RetryNow makes the next Sync try again whatever has failed.
func (t *Tracker) RetryNow() {
	for _, served := range t.served {
		served.retry.Hurry()
	}
	for _, kind := range t.kinds {
		kind.retry.Hurry()
	}
}

// Trim stops tracking kinds that are not wanted and have no objects left.
func (t *Tracker) Trim(wanted Wanted) {
	used := map[parse.Kind]bool{}
	for gvk := range wanted {
		used[parse.Kind{Group: gvk.Group, Kind: gvk.Kind}] = true
	}
	for key := range t.Live {
		used[key.Kind] = true
	}
	for name, kind := range t.kinds {
		if !used[name] && kind.cancel != nil {
			kind.stop()
			delete(t.kinds, name)
		}
	}
}

// Scope is a plan.Scope.
func (t *Tracker) Scope(kind parse.Kind) (namespaced, known bool) {
	if tracked := t.kinds[kind]; tracked != nil {
		return tracked.Namespaced, true
	}
	return false, false
}

// ResourceFor returns where to apply an object, or why it cannot be applied yet.
func (t *Tracker) ResourceFor(o *parse.Object) (Resource, *Failure) {
	gvk := typeOf(o)
	served, kind := t.served[gvk.GroupVersion()], t.kinds[o.Key.Kind]
	if served == nil {
		served = &servedVersion{}
	}
	r, found := served.kinds[gvk.Kind]
	switch {
	case !found && served.err != nil:
		return r, &Failure{Waits: OnKind, Message: served.err.Error()}
	case !found || kind == nil:
		return r, &Failure{Waits: OnKind, Message: fmt.Sprintf(
			"the cluster has no kind %s in %s: check both names, or add its CRD", gvk.Kind, gvk.GroupVersion())}
	case kind.cancel == nil:
		return r, &Failure{Waits: OnKind, Expected: true, Message: fmt.Sprintf("its kind cannot be listed: %v", kind.err)}
	}
	return r, nil
}

// Watched returns a kind's resource if Live is current for that kind.
func (t *Tracker) Watched(kind parse.Kind) (Resource, bool) {
	if tracked := t.kinds[kind]; tracked != nil && tracked.cancel != nil {
		return tracked.Resource, true
	}
	return Resource{}, false
}

// Unlisted describes the kinds for which Live is not current.
func (t *Tracker) Unlisted() []string {
	var lines []string
	for name, kind := range t.kinds {
		if kind.cancel == nil {
			lines = append(lines, fmt.Sprintf("objects of kind %s cannot be listed, so none is pruned: %v", name, kind.err))
		}
	}
	slices.Sort(lines)
	return lines
}

// Resources returns the tracked kinds, in a stable order.
func (t *Tracker) Resources() []Resource {
	var all []Resource
	for _, kind := range t.kinds {
		all = append(all, kind.Resource)
	}
	slices.SortFunc(all, func(a, b Resource) int { return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind)) })
	return all
}

// Defined maps the names that CRDs of the tracked kinds have to those kinds.
func (t *Tracker) Defined() map[string]parse.Kind {
	defined := make(map[string]parse.Kind, len(t.kinds))
	for name, kind := range t.kinds {
		defined[kind.Name+"."+kind.Group] = name
	}
	return defined
}
