package merge

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/lite/lite/pkg/controllers/manifests/parse"
)

// Undone reports whether lite would undo a change, going by the managedFields before and after it.
func Undone(before, after metav1.Object) bool {
	if !slices.ContainsFunc(before.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == Manager }) {
		return false
	}
	owned := Owned(before.GetManagedFields())
	ignored, _ := parse.ParseFieldPaths(before.GetAnnotations()[parse.AnnotationIgnore]) // Then none is.
	undone := false
	owned.Difference(Owned(after.GetManagedFields())).Leaves().Iterate(func(path fieldpath.Path) {
		undone = undone || !slices.ContainsFunc(slices.Concat(ignored, caBundles), func(p parse.FieldPath) bool { return covers(p, path) })
	})
	added := ownersOf(after.GetManagedFields()).kubectl.set().Difference(ownersOf(before.GetManagedFields()).kubectl.set())
	added.Difference(owned).Leaves().Iterate(func(path fieldpath.Path) {
		name := path[len(path)-1].FieldName
		undone = undone || name == nil || *name != parse.AnnotationLastApplied
	})
	return undone
}

func covers(pattern parse.FieldPath, path fieldpath.Path) bool {
	for i, step := range pattern[:min(len(pattern), len(path))] {
		switch at := path[i]; {
		case step.Name == "*":
		case at.FieldName != nil && *at.FieldName != step.Name:
			return false
		case at.Key != nil && step.Value != "":
			for _, key := range *at.Key {
				if key.Name == step.Name && fmt.Sprint(key.Value.Unstructured()) != step.Value {
					return false
				}
			}
		}
	}
	return true
}
