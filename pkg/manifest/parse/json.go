package parse

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// jsonParser builds from JSON the tree that the YAML parser would. JSON needs
// its own parser because YAML's refuses surrogate pairs, long keys, and one
// object after another.
type jsonParser struct {
	decoder *json.Decoder
	text    []byte
	offset  int
	line    int
}

func parseJSON(text []byte, firstLine int) ([]*yaml.Node, *Error) {
	p := jsonParser{decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: firstLine}
	p.decoder.UseNumber()
	var roots []*yaml.Node
	for len(bytes.TrimSpace(text[p.offset:])) > 0 {
		root, err := p.value(0)
		if err != nil {
			return nil, err
		}
		roots = append(roots, root)
	}
	return roots, nil
}

func (p *jsonParser) value(depth int) (*yaml.Node, *Error) {
	token, err := p.token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch token := token.(type) {
	case string:
		node.Tag, node.Style, node.Value = "!!str", yaml.DoubleQuotedStyle, token
	case json.Number:
		node.Value = token.String()
	case bool:
		node.Value = strconv.FormatBool(token)
	case json.Delim:
		if depth > maxDepth {
			return nil, tooDeep(p.line)
		}
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		for p.decoder.More() {
			child, err := p.value(depth + 1)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		if _, err := p.token(); err != nil {
			return nil, err
		}
	}
	return node, nil
}

var quotedCharacter = regexp.MustCompile(` '.+?'`)

func (p *jsonParser) token() (json.Token, *Error) {
	token, err := p.decoder.Token()
	offset := int(p.decoder.InputOffset())
	p.line += bytes.Count(p.text[p.offset:offset], []byte{'\n'})
	p.offset = offset
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errorAt(p.line, "invalid JSON: the text ends too early")
	case err != nil:
		return nil, errorAt(p.line, "invalid JSON: %s", quotedCharacter.ReplaceAllString(err.Error(), ""))
	}
	return token, nil
}
