package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lite/lite/pkg/yamltext"
)

// readFiles reads path and then the drop-ins in path.d, in name order.
func (l *loader) readFiles(path string, required bool) {
	l.readFile(path, required)
	dropIns, err := DropIns(path)
	if errors.Is(err, fs.ErrPermission) {
		l.problems.Errorf("cannot read the drop-ins: %v", err)
	}
	for _, dropIn := range dropIns {
		l.readFile(dropIn, true)
	}
}

// DropIns lists those of a configuration file, in the order that they are read.
func DropIns(path string) (paths []string, err error) {
	entries, err := os.ReadDir(path + ".d")
	for _, entry := range entries {
		ext := strings.ToLower(filepath.Ext(entry.Name()))
		if (ext == ".yaml" || ext == ".yml") && !strings.HasPrefix(entry.Name(), ".") {
			paths = append(paths, filepath.Join(path+".d", entry.Name()))
		}
	}
	return paths, err
}

func (l *loader) readFile(path string, required bool) {
	data, err := os.ReadFile(path)
	if err != nil {
		if required || !errors.Is(err, fs.ErrNotExist) {
			l.problems.Errorf("cannot read the configuration: %v: mend that or pass another --config", err)
		}
		return
	}
	data, _ = io.ReadAll(yamltext.NewReader(bytes.NewReader(data))) // reading memory cannot fail
	if fault := cmp.Or(yamltext.NotText(data), yamltext.Pasted(data)); fault.Message != "" {
		l.problems.Errorf("%s:%d: %s", path, fault.Line, fault.Message)
		return
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); err != nil {
			if !errors.Is(err, io.EOF) {
				l.problems.Errorf("%s: %s", path, strings.TrimPrefix(err.Error(), "yaml: "))
			}
			return
		}
		l.readMapping(path, document.Content[0])
	}
}

func (l *loader) readMapping(path string, mapping *yaml.Node) {
	if isNull(mapping) {
		return
	}
	if mapping.Kind != yaml.MappingNode {
		l.problems.Errorf(`%s:%d: expected lines of the form "key: value"`, path, mapping.Line)
		return
	}
	seen := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		place := fmt.Sprintf("%s:%d", path, key.Line)
		name, extend := strings.CutSuffix(key.Value, "+")
		setting, known := l.settings[name]
		switch {
		case !known && findK3sKey(name) != nil:
			values, err := scalars(value)
			if extend {
				values = append(l.k3s[name].values, values...)
			}
			if l.problems.Add(place+": "+name, err); err == nil && !isNull(value) {
				l.k3s[name] = k3sValue{place, filepath.Dir(path), values}
			}
		case !known:
			l.problems.Errorf("%s: unknown key %q: did you mean %q?", place, name, Nearest(name, slices.Sorted(maps.Keys(l.settings))))
		case seen[key.Value] != 0:
			l.problems.Errorf("%s: %s is already set on line %d: keep one", place, name, seen[key.Value])
		case !isNull(value):
			values, err := scalars(value)
			if err == nil {
				err = l.set(setting, values, filepath.Dir(path), extend)
			}
			l.problems.Add(place+": "+name, err)
		}
		seen[key.Value] = key.Line
	}
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// scalars returns a value's text as written, so that 0600 and "no" stay as they are.
func scalars(node *yaml.Node) ([]string, error) {
	items := []*yaml.Node{node}
	node = unalias(node)
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	var values []string
	for _, item := range items {
		item = unalias(item)
		if item.Kind != yaml.ScalarNode {
			return nil, errors.New(`expected a value or a list of values: quote text that holds ": "`)
		}
		values = append(values, item.Value)
	}
	return values, nil
}

func unalias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// Write writes c as a file that Load reads back to the same configuration, but for its secrets.
func (c Config) Write(w io.Writer) error {
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for _, setting := range Settings() {
		mapping.Content = append(mapping.Content, setting.Entry(setting.Shown(c))...)
	}
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(mapping), encoder.Close())
}

// Entry returns the key and the value with which a file gives the setting these values.
func (s Setting) Entry(values []string) []*yaml.Node {
	value := &yaml.Node{Kind: yaml.SequenceNode}
	for _, text := range values {
		item := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
		if !s.bare {
			item.SetString(text)
		}
		value.Content = append(value.Content, item)
	}
	if !s.List {
		value = value.Content[0]
	}
	return []*yaml.Node{{Kind: yaml.ScalarNode, Value: s.Name}, value}
}
