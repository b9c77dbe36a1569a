package sops

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// format turns a file into the root of each of its documents, and back.
type format struct {
	read  func([]byte) ([]*yaml.Node, error)
	write func([]*yaml.Node) ([]byte, error)
}

func formatOf(name string) format {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".yaml", ".yml":
		return format{ReadYAML, WriteYAML}
	case ".json":
		return format{ReadYAML, writeJSON}
	case ".env":
		return format{readDotenv, writeDotenv}
	}
	return format{ReadYAML, writeBinary}
}

// ReadYAML returns the root of each document.
func ReadYAML(data []byte) (roots []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content...)
	}
}

// WriteYAML is the reverse of ReadYAML.
func WriteYAML(roots []*yaml.Node) ([]byte, error) {
	out := bytes.NewBufferString("---\n")
	encoder := yaml.NewEncoder(out)
	for _, root := range roots {
		if err := encoder.Encode(root); err != nil {
			return nil, errors.New("a value is not text: put it in base64")
		}
	}
	if len(roots) == 0 {
		return out.Bytes(), nil
	}
	err := encoder.Close()
	return out.Bytes(), err
}

func writeJSON(roots []*yaml.Node) (out []byte, _ error) {
	for _, root := range roots {
		out = append(appendJSON(out, root), '\n')
	}
	return out, nil
}

func appendJSON(out []byte, node *yaml.Node) []byte {
	brackets, separators := "[]", ",,"
	switch {
	case node.Kind == yaml.MappingNode:
		brackets, separators = "{}", ",:"
	case node.Kind == yaml.ScalarNode && node.ShortTag() == "!!str":
		text, _ := json.Marshal(node.Value) // a string always can be
		return append(out, text...)
	case node.Kind == yaml.ScalarNode:
		return append(out, node.Value...)
	}
	out = append(out, brackets[0])
	for i, child := range node.Content {
		if i > 0 {
			out = append(out, separators[i%2])
		}
		out = appendJSON(out, child)
	}
	return append(out, brackets[1])
}

// writeBinary is for any other file, which SOPS wraps in JSON as the field data.
func writeBinary(roots []*yaml.Node) ([]byte, error) {
	if fields := roots[0].Content; len(roots) == 1 && len(fields) == 2 && fields[0].Value == "data" && fields[1].Kind == yaml.ScalarNode {
		return []byte(fields[1].Value), nil
	}
	return WriteYAML(roots)
}

var ageField = regexp.MustCompile(`^age__list_(\d+)__map_(\w+)$`)

// readDotenv gives the metadata, which that format has flat, the shape that it has in the others.
func readDotenv(data []byte) ([]*yaml.Node, error) {
	root, meta, stanzas := &yaml.Node{Kind: yaml.MappingNode}, &yaml.Node{Kind: yaml.MappingNode}, &yaml.Node{Kind: yaml.SequenceNode}
	add := func(to *yaml.Node, name string, value *yaml.Node) {
		to.Content = append(to.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: name}, value)
	}
	byIndex := map[string]*yaml.Node{}
	for line := range strings.Lines(string(data)) {
		name, text, isField := strings.Cut(strings.TrimRight(line, "\r\n"), "=")
		if !isField || strings.HasPrefix(name, "#") {
			continue
		}
		value := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: strings.ReplaceAll(text, `\n`, "\n")}
		field, isMeta := strings.CutPrefix(name, metadataField+"_")
		switch match := ageField.FindStringSubmatch(field); {
		case !isMeta:
			add(root, name, value)
		case match == nil:
			value.Tag = ""
			add(meta, field, value)
		default:
			if byIndex[match[1]] == nil {
				byIndex[match[1]] = &yaml.Node{Kind: yaml.MappingNode}
				stanzas.Content = append(stanzas.Content, byIndex[match[1]])
			}
			add(byIndex[match[1]], match[2], value)
		}
	}
	add(meta, "age", stanzas)
	add(root, metadataField, meta)
	return []*yaml.Node{root}, nil
}

func writeDotenv(roots []*yaml.Node) (out []byte, _ error) {
	for fields := roots[0].Content; len(fields) > 0; fields = fields[2:] {
		out = append(out, fields[0].Value+"="+strings.ReplaceAll(fields[1].Value, "\n", `\n`)+"\n"...)
	}
	return out, nil
}
