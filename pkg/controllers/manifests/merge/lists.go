package merge

import (
	"reflect"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// pairing relates a list in the file to the one in the cluster.
type pairing struct {
	// steps identifies each live item. It is nil for a list that is only ever set as a whole.
	steps []fieldpath.PathElement
	// live holds, for each of the file's items, the index of the live one, or -1.
	live []int
}

// pair needs no schema: the managedFields say by which keys a list's items go.
func pair(want, have []any, o owners) (p pairing) {
	items := o.items()
	if len(items) == 0 {
		return p
	}
	p.steps = make([]fieldpath.PathElement, len(have))
	for i, item := range have {
		p.steps[i] = stepOf(item, items[0])
	}
	p.live = slices.Repeat([]int{-1}, len(want))
	// An item that leaves a key to its default, as a port does its protocol, takes what the others have left.
	for _, exact := range []bool{true, false} {
		for i, item := range want {
			for j, step := range p.steps {
				if p.live[i] < 0 && fits(item, step, exact) && !slices.Contains(p.live, j) {
					p.live[i] = j
				}
			}
		}
	}
	return p
}

// stepOf identifies an item in the way of another of its list.
func stepOf(item any, like fieldpath.PathElement) fieldpath.PathElement {
	if like.Key == nil {
		return fieldpath.PathElement{Value: new(value.NewValueInterface(item))}
	}
	fields, _ := item.(map[string]any)
	key := value.FieldList{}
	for _, field := range *like.Key {
		if v := fields[field.Name]; v != nil {
			key = append(key, value.Field{Name: field.Name, Value: value.NewValueInterface(v)})
		}
	}
	return fieldpath.PathElement{Key: &key}
}

func fits(item any, step fieldpath.PathElement, exact bool) bool {
	own := stepOf(item, step)
	if own.Key == nil || exact {
		return own.Equals(step)
	}
	if _, named := item.(map[string]any)["protocol"]; !named && slices.ContainsFunc(*step.Key, isOtherProtocol) {
		return false
	}
	return len(*own.Key) > 0 && !slices.ContainsFunc(*own.Key, func(field value.Field) bool {
		return !slices.ContainsFunc(*step.Key, func(f value.Field) bool {
			return f.Name == field.Name && value.Equals(f.Value, field.Value)
		})
	})
}

func isOtherProtocol(f value.Field) bool {
	return f.Name == "protocol" && f.Value.Unstructured() != "TCP"
}

func (p pairing) repeated(i int) bool {
	first := slices.IndexFunc(p.steps, p.steps[i].Equals)
	return slices.ContainsFunc(p.steps[first+1:], p.steps[i].Equals)
}

// edited returns the live item that the file's missing item i has become through an edit of its key, or -1.
// That is one which nobody applied, and which resembles it or stands in its place.
func (p pairing) edited(i int, want, have []any, o owners) int {
	best, bestScore := -1, 0
	fields, _ := want[i].(map[string]any)
	for j, step := range p.steps {
		other, _ := have[j].(map[string]any)
		if step.Key == nil || slices.Contains(p.live, j) || o.at(step).applied() || o.at(step).builtIn.any() {
			continue
		}
		score := 0
		for name, v := range fields {
			if name != "protocol" && reflect.DeepEqual(v, other[name]) {
				score += 2
			}
		}
		if i == j {
			score++
		}
		if score > bestScore {
			best, bestScore = j, score
		}
	}
	return best
}
