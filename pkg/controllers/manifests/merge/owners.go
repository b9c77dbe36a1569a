package merge

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Manager is the name under which lite owns fields.
const Manager = "lite-manifests"

// IsKubectlApply reports whether an entry holds what kubectl has set by laying down a whole object or template: with
// `apply` of either kind, `replace` or `rollout undo`. lite takes that over. What was added with `kubectl edit`, `label`
// or `rollout restart` stays.
func IsKubectlApply(entry metav1.ManagedFieldsEntry) bool {
	switch entry.Manager {
	case "kubectl-client-side-apply", "kubectl-last-applied", "kubectl-replace":
		return entry.Subresource == ""
	case "kubectl":
		return entry.Subresource == "" &&
			(entry.Operation == metav1.ManagedFieldsOperationApply || strings.HasPrefix(entry.APIVersion, "apps/"))
	}
	return false
}

// owners is an object's managedFields, by sort of writer, at and below one of its fields.
type owners struct {
	// lite holds all of lite's fields, and updated those of them that it did not set by server-side apply.
	lite, updated subtree
	// kubectl holds what is taken over.
	kubectl subtree
	// others holds the rest. Of those, people were set with kubectl, and builtIn by Kubernetes' own controllers or
	// through a subresource.
	others, people, builtIn subtree
	// ignored holds what the file asks to have left alone.
	ignored subtree
}

// ownersOf takes the fields that kubectl's last-applied annotation names, or nil.
func ownersOf(entries []metav1.ManagedFieldsEntry, named *fieldpath.Set) (o owners) {
	for _, entry := range entries {
		set := setOf(entry)
		if named != nil && (entry.Manager == "kubectl-create" || entry.Manager == "before-first-apply") {
			o.kubectl.add(set.Intersection(named))
			set = set.Difference(named)
		}
		switch {
		case entry.Manager == Manager:
			o.lite.add(set)
			if entry.Operation != metav1.ManagedFieldsOperationApply {
				o.updated.add(set)
			}
		case IsKubectlApply(entry):
			o.kubectl.add(set)
		default:
			o.others.add(set)
			if strings.HasPrefix(entry.Manager, "kubectl") {
				o.people.add(set)
			}
			if entry.Subresource != "" || entry.Manager == "kube-controller-manager" || entry.Manager == "kube-scheduler" {
				o.builtIn.add(set)
			}
		}
	}
	return o
}

// Owned returns the fields that lite owns. The API server takes a field out when anyone else changes or removes it.
func Owned(entries []metav1.ManagedFieldsEntry) *fieldpath.Set {
	var owned subtree
	for _, entry := range entries {
		if entry.Manager == Manager {
			owned.add(setOf(entry))
		}
	}
	return owned.set()
}

func setOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	set := fieldpath.NewSet()
	if entry.FieldsV1 != nil {
		_ = set.FromJSON(entry.FieldsV1.GetRawReader()) // The API server wrote it.
	}
	// A Secret's stringData is stored as data.
	plain := "stringData"
	for key := range set.WithPrefix(fieldpath.PathElement{FieldName: &plain}).Members.All() {
		set.Insert(append(fieldpath.MakePathOrDie("data"), key))
	}
	return set
}

func (o owners) at(step fieldpath.PathElement) owners {
	return owners{
		o.lite.at(step), o.updated.at(step), o.kubectl.at(step), o.others.at(step), o.people.at(step),
		o.builtIn.at(step), o.ignored.at(step),
	}
}

func (o owners) field(name string) owners { return o.at(fieldpath.PathElement{FieldName: &name}) }

// applied reports whether lite or kubectl once applied anything here.
func (o owners) applied() bool { return o.lite.any() || o.kubectl.any() }

// whole reports whether the value here has one owner for all of it: it is a scalar, or an atomic list or map.
func (o owners) whole() bool {
	all := []subtree{o.lite, o.kubectl, o.others}
	return slices.ContainsFunc(all, func(s subtree) bool { return s.member }) &&
		!slices.ContainsFunc(all, func(s subtree) bool { return s.below != nil })
}

// byController reports whether the value here was last changed by a program, not by lite or a person.
func (o owners) byController() bool { return o.others.any() && !o.people.any() && !o.applied() }

// items returns the identities of the items of the list here.
func (o owners) items() (steps []fieldpath.PathElement) {
	for _, s := range []subtree{o.lite, o.kubectl, o.others} {
		if s.below != nil {
			steps = slices.AppendSeq(slices.AppendSeq(steps, s.below.Members.All()), s.below.Children.All())
		}
	}
	return steps
}

// subtree is the part of a set of fields at and below one field.
type subtree struct {
	member bool
	below  *fieldpath.Set
}

func (s *subtree) add(set *fieldpath.Set) {
	if s.below != nil {
		set = set.Union(s.below)
	}
	s.below = set
}

func (s subtree) at(step fieldpath.PathElement) subtree {
	if s.below == nil {
		return subtree{}
	}
	below, _ := s.below.Children.Get(step)
	return subtree{s.below.Members.Has(step), below}
}

func (s subtree) any() bool { return s.member || s.below != nil }

func (s subtree) set() *fieldpath.Set { return cmp.Or(s.below, fieldpath.NewSet()) }
