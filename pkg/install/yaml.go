package install

import (
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A settingsFile is the text of a configuration file. It is edited by lines,
// since an encoder would lose the writer's layout and some of the comments.
// A drop-in of lite's own would not do: it would override the user's later edits of the file.
type settingsFile string

// An entry is a top-level key and its value.
type entry struct{ key, value *yaml.Node }

// setting is the key, less the plus that extends a list.
func (e entry) setting() string { return strings.TrimSuffix(e.key.Value, "+") }

// entries returns those of every document.
func (f settingsFile) entries() ([]entry, error) {
	var entries []entry
	for decoder := yaml.NewDecoder(strings.NewReader(string(f))); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return nil, err
		}
		if mapping := document.Content[0]; mapping.Kind == yaml.MappingNode {
			for pair := range slices.Chunk(mapping.Content, 2) {
				entries = append(entries, entry{pair[0], pair[1]})
			}
		}
	}
}

// sets reports whether the file gives the setting a value.
func (f settingsFile) sets(name string) bool {
	entries, _ := f.entries() // config.Load reports a broken file
	return slices.ContainsFunc(entries, func(e entry) bool { return e.setting() == name && e.value.ShortTag() != "!!null" })
}

var errLayout = errors.New(`it is not plain "key: value" lines`)

// with returns the file with one setting changed or added, and all else as it was.
func (f settingsFile) with(name string, values []string, list bool) (settingsFile, error) {
	before, err := f.entries()
	if err != nil {
		return "", err
	}
	value := valueNode(values, list)
	text, err := yaml.Marshal(map[string]*yaml.Node{name: value})
	if err != nil {
		return "", err
	}
	replacement := strings.Split(strings.ReplaceAll(strings.TrimSuffix(string(text), "\n"), "\n    ", "\n  "), "\n")

	var lines []string
	if f != "" {
		lines = strings.Split(strings.TrimSuffix(string(f), "\n"), "\n")
	}
	// From the end, so that the line numbers above stay true.
	end := len(lines)
	for _, e := range slices.Backward(before) {
		start := e.key.Line - 1
		if start > end {
			return "", errLayout
		}
		if e.setting() == name {
			lines = slices.Replace(lines, start, end, replaceEntry(e, lines[start:end], replacement)...)
			replacement = nil
		}
		end = start
	}
	edited := settingsFile(strings.Join(append(lines, replacement...), "\n") + "\n")

	// Anchors and JSON defeat an edit by lines, so read the result back.
	after, err := edited.entries()
	if err != nil || !edited.sets(name) || !reflect.DeepEqual(others(before, name), others(after, name)) {
		return "", errLayout
	}
	return edited, nil
}

func valueNode(values []string, list bool) *yaml.Node {
	sequence := &yaml.Node{Kind: yaml.SequenceNode}
	for _, text := range values {
		item := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
		// The loader reads every value as text, apart from a null.
		if item.ShortTag() == "!!null" {
			item.Style = yaml.DoubleQuotedStyle
		}
		sequence.Content = append(sequence.Content, item)
	}
	if list {
		return sequence
	}
	return sequence.Content[0]
}

// replaceEntry swaps an entry's lines for others. The comments among and after
// them stay, as do blank lines and the marks between documents.
func replaceEntry(e entry, old, replacement []string) []string {
	lines := slices.Clone(replacement)
	for _, node := range append([]*yaml.Node{e.key, e.value}, e.value.Content...) {
		if node.LineComment != "" && len(lines) == 1 {
			lines[0] += " " + node.LineComment
		} else if node.LineComment != "" {
			lines = append(lines, node.LineComment)
		}
	}
	for _, line := range old {
		if text := strings.TrimSpace(line); text == "" || text[0] == '#' || strings.HasPrefix(line, "---") || text == "..." {
			lines = append(lines, line)
		}
	}
	return lines
}

// others lists the keys and values of every setting but one.
func others(entries []entry, name string) []any {
	var list []any
	for _, e := range entries {
		if e.setting() != name {
			var value any
			err := e.value.Decode(&value)
			list = append(list, e.key.Value, value, err)
		}
	}
	return list
}
