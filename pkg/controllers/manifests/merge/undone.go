package merge

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/lite/lite/pkg/manifest/parse"
)

// Undone reports whether lite would undo a change, going by the managedFields before and after it.
func Undone(before, after metav1.Object) bool {
	if !slices.ContainsFunc(before.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == Manager }) {
		return false
	}
	owned := Owned(before.GetManagedFields())
	ignored, _ := parse.ParseFieldPaths(before.GetAnnotations()[parse.AnnotationIgnore]) // Then none is.
	undone := false
	judge := func(path fieldpath.Path) {
		undone = undone || !slices.ContainsFunc(ignored, func(p parse.FieldPath) bool { return covers(p, path) })
	}
	ignored = slices.Concat(ignored, caBundles, []parse.FieldPath{
		{{Name: "metadata"}, {Name: "annotations"}, {Name: parse.AnnotationLastApplied}},
	})
	if data := "data"; owned.WithPrefix(fieldpath.PathElement{FieldName: &data}).Empty() {
		// It may be a placeholder.
		ignored = append(ignored, parse.FieldPath{{Name: data}}, parse.FieldPath{{Name: "stringData"}}, parse.FieldPath{{Name: "type"}})
	}
	owned.Difference(Owned(after.GetManagedFields())).Leaves().Iterate(judge)
	added := ownersOf(after.GetManagedFields(), nil).kubectl.set().Difference(ownersOf(before.GetManagedFields(), nil).kubectl.set())
	added.Difference(owned).Leaves().Iterate(judge)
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
