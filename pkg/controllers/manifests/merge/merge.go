// Package merge works out what an object should become where server-side apply would get it wrong or refuse: when
// another writer shares a field that has left the file, when a list has the same key twice or an edited one, or when
// a value that the file does not set contradicts it. It also knows which of a file's fields are others' to fill in.
//
// It does no I/O. Objects are decoded JSON, as they are of any kind.
package merge

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Result is a whole object, to be written with an update.
type Result struct {
	*unstructured.Unstructured
	// NeedsUpdate means that server-side apply would give another object.
	NeedsUpdate bool

	declared map[string]any
}

// Merge lays a file's object over the live one. repair says that it may have drifted from what lite applied.
func Merge(declared map[string]any, live *unstructured.Unstructured, repair bool) Result {
	o := ownersFor(declared, live)
	takeOver := !o.kubectl.set().Empty()
	m := merger{repair: repair, owned: fieldpath.NewSet(), needsUpdate: takeOver}
	merged := m.mapping(nil, declared, live.Object, o)
	result := Result{&unstructured.Unstructured{Object: runtime.DeepCopyJSON(merged)}, m.needsUpdate, declared}

	entries := slices.DeleteFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == Manager || takeOver && IsKubectlApply(e)
	})
	fields, _ := m.owned.RecursiveDifference(unowned).ToJSON() // Its keys are from JSON.
	result.SetManagedFields(append(entries, metav1.ManagedFieldsEntry{
		Manager: Manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: live.GetAPIVersion(),
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(string(fields)),
	}))
	return result
}

// unowned are the fields that no applier owns.
var unowned = fieldpath.NewSet(
	fieldpath.MakePathOrDie("apiVersion"), fieldpath.MakePathOrDie("kind"), fieldpath.MakePathOrDie("status"),
	fieldpath.MakePathOrDie("metadata", "name"), fieldpath.MakePathOrDie("metadata", "namespace"),
	fieldpath.MakePathOrDie("metadata", "uid"), fieldpath.MakePathOrDie("metadata", "resourceVersion"),
)

type merger struct {
	repair, needsUpdate bool
	// owned collects the declared fields that the live object has. The API server gives lite the new ones.
	owned *fieldpath.Set
}

func (m *merger) value(path fieldpath.Path, want, have any, o owners) any {
	wantFields, isMap := want.(map[string]any)
	haveFields, wasMap := have.(map[string]any)
	wantItems, isList := want.([]any)
	haveItems, wasList := have.([]any)
	switch {
	case isMap && wasMap && !o.whole():
		return m.mapping(path, wantFields, haveFields, o)
	case isList && wasList && len(o.items()) > 0:
		return m.list(path, wantItems, haveItems, o)
	case have != nil:
		m.owned.Insert(path)
	}
	return want
}

func (m *merger) mapping(path fieldpath.Path, want, have map[string]any, o owners) map[string]any {
	merged := map[string]any{}
	for name, v := range have {
		if want[name] != nil {
			continue
		}
		if rest, stays := m.undeclared(v, o.field(name)); stays {
			merged[name] = rest
		}
	}
	for name, v := range want {
		if v != nil {
			merged[name] = m.value(append(slices.Clip(path), fieldpath.PathElement{FieldName: &name}), v, have[name], o.field(name))
		}
	}
	m.unmirror(merged, want, have)
	return merged
}

// unmirror is for a pod's service account, which the API server keeps under two names, and fills in either from the other.
// When one has changed or gone, the other must not bring the old account back.
func (m *merger) unmirror(merged, want, have map[string]any) {
	const current, deprecated = "serviceAccountName", "serviceAccount"
	old, isText := have[current].(string)
	if !isText || have[deprecated] != old || have["containers"] == nil {
		return
	}
	switch name, alias := merged[current], merged[deprecated]; {
	case name == nil && alias == old && want[deprecated] == nil:
		delete(merged, deprecated)
	case name == old && alias != old && want[current] == nil:
		delete(merged, current)
	default:
		return
	}
	m.needsUpdate = true
}

func (m *merger) list(path fieldpath.Path, want, have []any, o owners) []any {
	p, merged := pair(want, have, o), slices.Clone(want)
	for i, j := range p.live {
		if j < 0 {
			continue
		}
		itemPath := append(slices.Clip(path), p.steps[j])
		m.owned.Insert(itemPath)
		if p.repeated(j) {
			m.needsUpdate = true
		} else {
			merged[i] = m.value(itemPath, want[i], have[j], o.at(p.steps[j]))
		}
	}
	for i := range p.live {
		if p.live[i] < 0 && m.repair {
			p.live[i] = p.edited(i, want, have, o)
			m.needsUpdate = m.needsUpdate || p.live[i] >= 0
		}
	}
	// Others' items keep their places as far as they can, so that an unchanged list stays as it is.
	for j, step := range p.steps {
		if !slices.Contains(p.live, j) && m.stays(o.at(step)) && !p.repeatsDeclared(j) {
			merged = slices.Insert(merged, min(j, len(merged)), have[j])
		}
	}
	return merged
}

func (p pairing) repeatsDeclared(j int) bool {
	return slices.ContainsFunc(p.live, func(k int) bool { return k >= 0 && p.steps[k].Equals(p.steps[j]) })
}

// stays decides on a scalar or a list's item that the file does not have. What lite applied goes, whoever else has
// applied the same, unless Kubernetes itself did.
func (m *merger) stays(o owners) bool {
	if o.ignored.member {
		m.needsUpdate = m.needsUpdate || o.lite.any()
		return true
	}
	if !o.applied() || o.builtIn.member || o.others.member && !o.lite.any() {
		return true
	}
	m.needsUpdate = m.needsUpdate || o.others.any() || o.updated.any()
	return false
}

// undeclared returns what remains of a value that the file does not have.
func (m *merger) undeclared(have any, o owners) (rest any, stays bool) {
	if !o.applied() || o.whole() || o.ignored.member {
		return have, m.stays(o)
	}
	m.needsUpdate = m.needsUpdate || o.others.any() || o.updated.any() || o.ignored.any()
	switch have := have.(type) {
	case map[string]any:
		fields := m.mapping(nil, nil, have, o)
		// Defaults go with the rest.
		theirs := slices.ContainsFunc(slices.Collect(maps.Keys(fields)), func(name string) bool {
			return o.field(name).others.any() || o.field(name).ignored.any()
		})
		return fields, theirs
	case []any:
		items := m.list(nil, nil, have, o)
		return items, len(items) > 0
	}
	return nil, false
}
