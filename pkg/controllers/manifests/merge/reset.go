package merge

import (
	"reflect"
	"regexp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
)

var errorStep = regexp.MustCompile(`\[([^\]]*)\]|[^.\[]+`)

// Reset answers the API server's refusal of a field, such as spec.strategy.rollingUpdate: the nearest part of the object
// around it that differs from the file becomes just what the file says. That drops a default or an edit which
// contradicts the file. It reports whether anything changed. A whole spec is never reset, nor any metadata.
func (r Result) Reset(field string) bool {
	var path []string
	for _, match := range errorStep.FindAllStringSubmatch(field, -1) {
		path = append(path, match[0])
		if match[0][0] == '[' {
			path[len(path)-1] = match[1]
		}
	}
	if len(path) < 2 || path[0] == "metadata" || path[0] == "status" {
		return false
	}
	// Beyond the field's own list or the struct above its own, a reset would be a guess.
	const reach = 2
	_, changed := reset(r.declared[path[0]], r.Object[path[0]], path[1:], false, reach)
	return changed
}

// reset returns the new value for have. mayReplace allows that to be want itself.
func reset(want, have any, path []string, mayReplace bool, reach int) (any, bool) {
	if len(path) > 0 {
		switch have := have.(type) {
		case map[string]any:
			fields, _ := want.(map[string]any)
			if child, changed := reset(fields[path[0]], have[path[0]], path[1:], true, reach); changed {
				have[path[0]] = child
				if child == nil {
					delete(have, path[0])
				}
				return have, true
			}
		case []any:
			if i, err := strconv.Atoi(path[0]); err == nil && i >= 0 && i < len(have) {
				items, _ := want.([]any)
				switch child, changed := reset(counterpart(items, have, i), have[i], path[1:], true, reach); {
				case changed && child == nil:
					return slices.Delete(have, i, i+1), true
				case changed:
					have[i] = child
					return have, true
				}
			}
		}
	}
	if !mayReplace || len(path) > reach || reflect.DeepEqual(want, have) {
		return have, false
	}
	return runtime.DeepCopyJSONValue(want), true
}

// counterpart returns the file's item that have[i] was merged from, or nil for another writer's.
func counterpart(want, have []any, i int) any {
	if j := slices.IndexFunc(want, func(item any) bool { return contains(have[i], item) }); j >= 0 {
		return want[j]
	}
	return nil
}

func contains(have, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := have.(map[string]any)
		for name, v := range want {
			if v != nil && !contains(fields[name], v) {
				return false
			}
		}
		return true
	case []any:
		items, _ := have.([]any)
		return !slices.ContainsFunc(want, func(w any) bool {
			return !slices.ContainsFunc(items, func(h any) bool { return contains(h, w) })
		})
	}
	return reflect.DeepEqual(have, want)
}
