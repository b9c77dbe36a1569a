package parse

import (
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Locate returns the line of a field of the object that starts on objectLine, or
// of the nearest field above it that the file has. path is as the API server
// writes it: spec.ports[0].name, data[a.txt] or spec.containers[name="web"].image.
func Locate(r io.Reader, objectLine int, path string) int {
	var roots []*yaml.Node
	for chunk := range chunksFrom(r, objectLine) {
		roots, _ = parseChunk(chunk.text, chunk.firstLine)
		break
	}
	for _, root := range roots {
		if _, items := field(root, "items"); items.Kind == yaml.SequenceNode {
			for _, item := range items.Content {
				if item.Line == objectLine {
					return descend(item, objectLine, path)
				}
			}
		}
		if root.Line == objectLine {
			return descend(root, objectLine, path)
		}
	}
	return objectLine
}

func descend(node *yaml.Node, line int, path string) int {
	for path != "" {
		var key *yaml.Node
		key, node, path = step(resolved(node), strings.TrimPrefix(path, "."))
		if key == nil {
			break
		}
		line = key.Line
	}
	return line
}

var (
	subscript = regexp.MustCompile(`^\[([^\]]*)\]`)
	listKey   = regexp.MustCompile(`(\w+)="?([^",]*)`)
)

// step follows the first element of path, and returns nil if it leads nowhere.
func step(node *yaml.Node, path string) (key, value *yaml.Node, rest string) {
	index := subscript.FindStringSubmatch(path)
	if node.Kind == yaml.SequenceNode && index != nil {
		for i, item := range node.Content {
			if index[1] == strconv.Itoa(i) || hasKeys(item, index[1]) {
				return item, item, path[len(index[0]):]
			}
		}
	}
	// Names may contain dots, so the longest that fits is taken.
	for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
		name := node.Content[i].Value
		after, found := strings.CutPrefix(path, name)
		if index != nil && index[1] == name {
			after, found = path[len(index[0]):], true
		}
		if found && (after == "" || after[0] == '.' || after[0] == '[') && (key == nil || len(after) < len(rest)) {
			key, value, rest = node.Content[i], node.Content[i+1], after
		}
	}
	return key, value, rest
}

// hasKeys reports whether a list item fits keys such as port=80,protocol="TCP".
// A key that the item lacks has its default.
func hasKeys(item *yaml.Node, keys string) bool {
	found := false
	for _, pair := range listKey.FindAllStringSubmatch(keys, -1) {
		if _, value := field(item, pair[1]); value.Kind == yaml.ScalarNode {
			if value.Value != pair[2] {
				return false
			}
			found = true
		}
	}
	return found
}
