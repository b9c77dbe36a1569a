package parse

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lite/lite/pkg/yamltext"
)

// documents yields the syntax tree of each document, with lines counted from
// the start of the file. Only one tree is in memory at a time, and an error in
// one document does not hide those in the next.
func documents(r io.Reader) iter.Seq2[*yaml.Node, *Error] {
	return func(yield func(*yaml.Node, *Error) bool) {
		for chunk, err := range chunks(r) {
			var roots []*yaml.Node
			if err == nil {
				roots, err = parseChunk(chunk.text, chunk.firstLine)
			}
			if err != nil && !yield(nil, err) {
				return
			}
			for _, root := range roots {
				if !yield(root, nil) {
					return
				}
			}
		}
	}
}

// chunksFrom yields the chunk that has a line, and those after it.
func chunksFrom(r io.Reader, line int) iter.Seq[chunk] {
	return func(yield func(chunk) bool) {
		for chunk, err := range chunks(r) {
			if err != nil || chunk.firstLine+lineAt(chunk.text, len(chunk.text)-1) > line && !yield(chunk) {
				return
			}
		}
	}
}

func lineAt(data []byte, offset int) int {
	return 1 + bytes.Count(data[:offset], []byte{'\n'})
}

func parseChunk(chunk []byte, firstLine int) ([]*yaml.Node, *Error) {
	if entries(chunk) > maxEntries {
		return nil, tooManyEntries(firstLine)
	}
	if !bytes.HasPrefix(bytes.TrimSpace(chunk), []byte("{")) {
		return parseYAML(chunk, firstLine)
	}
	roots, jsonErr := parseJSON(chunk, firstLine)
	if jsonErr == nil || jsonErr.limit {
		return roots, jsonErr
	}
	// YAML's flow style starts with a brace too.
	if roots, err := parseYAML(chunk, firstLine); err == nil {
		return roots, nil
	}
	return nil, jsonErr
}

// entries counts the marks that can start a new entry, which bounds the size of
// the syntax tree.
func entries(chunk []byte) int {
	n := 0
	for _, mark := range []string{"\n", ",", "[", "{", "- ", "? "} {
		n += bytes.Count(chunk, []byte(mark))
	}
	return n
}

func parseYAML(chunk []byte, firstLine int) ([]*yaml.Node, *Error) {
	var roots []*yaml.Node
	// The parser gives no line for a fault on its first, so it gets an empty one.
	decoder := yaml.NewDecoder(io.MultiReader(strings.NewReader("\n"), bytes.NewReader(chunk)))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, syntaxError(err, chunk, firstLine)
		}
		shiftLines(&document, firstLine-2)
		roots = append(roots, document.Content...)
	}
}

func shiftLines(node *yaml.Node, by int) {
	node.Line += by
	for _, child := range node.Content {
		shiftLines(child, by)
	}
}

var (
	yamlError     = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	// The library counts lines from 0 in the faults that its parser finds, and
	// from 1 in those of its scanner.
	parserFault = regexp.MustCompile(`^did not find expected (key|node content|'-' indicator|',' or|<document start>)`)
)

func syntaxError(err error, chunk []byte, firstLine int) *Error {
	match := yamlError.FindStringSubmatch(err.Error())
	line, message := firstLine, match[2]
	if n, err := strconv.Atoi(match[1]); err == nil {
		if parserFault.MatchString(message) {
			n++
		}
		line = firstLine + max(0, min(n-2, lineAt(chunk, len(bytes.TrimRight(chunk, "\n")))-1))
	}
	if anchor := unknownAnchor.FindStringSubmatch(message); anchor != nil {
		line = firstLine + lineAt(chunk, max(0, bytes.Index(chunk, []byte("*"+anchor[1])))) - 1
		return errorAt(line, "a value starts with * but names no anchor in its document: put it in quotes")
	}
	switch pasted := yamltext.Pasted(chunk); {
	case strings.HasPrefix(message, "exceeded max depth"):
		return tooDeep(line)
	case pasted.Message != "":
		line, message = firstLine+pasted.Line-1, pasted.Message
	case bytes.HasPrefix(bytes.TrimSpace(chunk), []byte("//")):
		message = "comments start with #, and JSON has none: remove the lines with //"
	case strings.Contains(message, "cannot start any token"), strings.Contains(message, "tab character"):
		message += ": indent with spaces, and put a value that starts with a symbol in quotes"
	case strings.HasPrefix(message, "mapping values are not allowed"):
		message += `: check the indentation, and put a value that holds ": " in quotes`
	case parserFault.MatchString(message):
		message += ": check the indentation and brackets from this line on"
	}
	return errorAt(line, "invalid YAML: %s", message)
}

func tooDeep(line int) *Error {
	return limitAt(line, "values are nested more than %d deep, or an alias contains itself", maxDepth)
}

func tooManyEntries(line int) *Error {
	return limitAt(line, "the document has more than %d lines and entries: split it with ---", maxEntries)
}
