package parse

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// FieldPath names fields of an object, as in spec.containers[name=app].image or data[app.conf].
type FieldPath []Step

// Step is one element of a FieldPath.
type Step struct {
	// Name is that of a field, the index of a list's item, or "*" for all of either.
	Name string
	// Value, if set, selects the items of a list whose field Name has it.
	Value string
}

var pathStep = regexp.MustCompile(`^(?:\.([\w*/-]+)|\[([^\]=]+)(?:=([^\]]+))?\])`)

// ParseFieldPaths reads paths with commas or white space between them.
func ParseFieldPaths(list string) ([]FieldPath, error) {
	var paths []FieldPath
	for _, rest := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		var path FieldPath
		for rest = "." + strings.TrimPrefix(rest, "."); rest != ""; {
			match := pathStep.FindStringSubmatch(rest)
			if match == nil {
				return nil, errors.New("must list fields such as spec.replicas, data[app.conf] or spec.containers[name=app].image")
			}
			path, rest = append(path, Step{match[1] + strings.Trim(match[2], `"'`), strings.Trim(match[3], `"'`)}), rest[len(match[0]):]
		}
		if first := path[0].Name; first == "*" || first == "apiVersion" || first == "kind" ||
			first == "metadata" && (len(path) == 1 || !slices.Contains([]string{"labels", "annotations", "finalizers"}, path[1].Name)) {
			return nil, errors.New("cannot name the fields that identify an object: to leave all of it alone, use " +
				AnnotationApply + ": once")
		}
		paths = append(paths, path)
	}
	return paths, nil
}
