package parse

import (
	"math"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lite/lite/pkg/yamltext"
)

// converter expands syntax trees into the values that JSON has, within the
// limits of one file.
type converter struct {
	values int // in the current document
	size   int // of the whole file, expanded
	before int // the size at the start of the current document
}

// valueOverhead is what a value is charged on top of its text.
const valueOverhead = 4

func (c *converter) document(root *yaml.Node) (any, *Error) {
	c.values, c.before = 0, c.size
	return c.value(root, 0)
}

func (c *converter) charge(node *yaml.Node, depth int) *Error {
	c.values++
	c.size += len(node.Value) + valueOverhead
	switch {
	case depth > maxDepth:
		return tooDeep(node.Line)
	case c.values > maxValues:
		return limitAt(node.Line, "aliases expand the document to more than %d values", maxValues)
	case c.size-c.before > 2*maxDocumentSize:
		return limitAt(node.Line, "aliases expand the document to more than %d MiB", 2*maxDocumentSize>>20)
	case c.size > maxExpanded:
		return limitAt(node.Line, "aliases expand the file to more than %d MiB", maxExpanded>>20)
	}
	return nil
}

func (c *converter) value(node *yaml.Node, depth int) (any, *Error) {
	if err := c.charge(node, depth); err != nil {
		return nil, err
	}
	switch node.Kind {
	case yaml.AliasNode:
		return c.value(node.Alias, depth+1)
	case yaml.MappingNode:
		return c.mapping(node, depth)
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, item := range node.Content {
			var err *Error
			list[i], err = c.value(item, depth+1)
			if err != nil {
				return nil, err
			}
		}
		return list, nil
	default:
		return scalar(node)
	}
}

func (c *converter) mapping(node *yaml.Node, depth int) (any, *Error) {
	fields := make(map[string]any, len(node.Content)/2)
	var merged []any
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := resolved(node.Content[i])
		if key.Kind != yaml.ScalarNode {
			return nil, errorAt(key.Line, "a field's name must be text: is this a template that was not rendered?")
		}
		if key.Style == 0 && strings.HasPrefix(key.Value, "\u00a0") {
			return nil, errorAt(key.Line, yamltext.NoBreakSpace)
		}
		if err := c.charge(key, depth); err != nil {
			return nil, err
		}
		value, err := c.value(node.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		if key.Tag == "!!merge" {
			if list, ok := value.([]any); ok {
				merged = append(merged, list...)
			} else {
				merged = append(merged, value)
			}
			continue
		}
		// Charts often repeat a label. With two values, or two objects run together, one would be lost.
		if first, duplicate := fields[key.Value]; duplicate && (depth == 0 || !reflect.DeepEqual(first, value)) {
			return nil, duplicateField(node, key)
		}
		fields[key.Value] = value
	}
	for _, value := range merged {
		defaults, ok := value.(map[string]any)
		if !ok {
			return nil, errorAt(node.Line, "<< needs a mapping or a list of mappings")
		}
		for name, value := range defaults {
			if _, set := fields[name]; !set {
				fields[name] = value
			}
		}
	}
	return fields, nil
}

func duplicateField(mapping, key *yaml.Node) *Error {
	first, _ := field(mapping, key.Value)
	remedy := "remove one"
	if key.Value == "apiVersion" || key.Value == "kind" {
		remedy = "put a line with --- between objects"
	}
	return errorAt(key.Line, "duplicate field %q, first set on line %d: %s", key.Value, first.Line, remedy)
}

// field returns the key and value of a mapping's field. A field that is missing
// or merged in has no place of its own, and gets the mapping's.
func field(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	mapping = resolved(mapping)
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if resolved(mapping.Content[i]).Value == name {
			return mapping.Content[i], resolved(mapping.Content[i+1])
		}
	}
	return mapping, mapping
}

// lineOf returns the line of the field at path, or of the nearest one above it.
func lineOf(node *yaml.Node, path ...string) int {
	key := node
	for _, name := range path {
		key, node = field(node, name)
	}
	return key.Line
}

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// oldBooleans are true and false in YAML 1.1, which is what kubectl reads.
var oldBooleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

func scalar(node *yaml.Node) (any, *Error) {
	tag := node.ShortTag()
	switch {
	case tag == "!!str" && node.Style == 0, tag == "!!bool":
		if value, ok := oldBooleans[node.Value]; ok {
			return value, nil
		}
	case !strings.HasPrefix(tag, "!!"):
		return nil, errorAt(node.Line, "a value starts with !, which YAML reads as a tag: put it in quotes")
	}
	if tag == "!!str" || tag == "!!timestamp" || tag == "!!merge" {
		return node.Value, nil
	}
	var value any
	if err := node.Decode(&value); err != nil {
		return nil, errorAt(node.Line, "a value does not fit its !! tag")
	}
	if f, ok := value.(float64); ok && (math.IsInf(f, 0) || math.IsNaN(f)) {
		return nil, errorAt(node.Line, "a number is infinite or not a number: put it in quotes")
	}
	return value, nil
}
