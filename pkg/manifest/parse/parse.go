// Package parse turns the bytes of one manifest file into Kubernetes objects.
//
// It reads what kubectl reads, but refuses what kubectl drops silently, knows
// the line of everything, and works in bounded memory. Its errors never quote a
// value, because the value may be a secret.
package parse

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"

	"go.yaml.in/yaml/v3"
)

// MaxFileSize is the size of the largest file that is read.
const MaxFileSize = 32 << 20

const (
	// maxObjectSize is the API server's limit on a request, and maxDocumentSize leaves room for YAML's layout.
	maxObjectSize   = 3 << 20
	maxDocumentSize = 4 << 20
	// maxEntries bounds a document's syntax tree before the tree is built.
	maxEntries = 200_000
	// maxDepth bounds nesting.
	maxDepth = 200
	// maxValues bounds one document, and maxExpanded one file, after aliases
	// are expanded.
	maxValues   = 500_000
	maxExpanded = 2 * MaxFileSize
	maxObjects  = 20_000
	maxErrors   = 20
)

// Error is a fault in a file. Line counts from 1, and is 0 when the fault has
// no one place.
type Error struct {
	Line    int
	Message string
	// limit marks a file that is refused for its size or shape.
	limit bool
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Message
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Message)
}

func errorAt(line int, format string, args ...any) *Error {
	return &Error{Line: line, Message: fmt.Sprintf(format, args...)}
}

func limitAt(line int, format string, args ...any) *Error {
	return &Error{Line: line, Message: fmt.Sprintf(format, args...), limit: true}
}

// ErrTooLarge refuses a file of more than MaxFileSize bytes.
var ErrTooLarge = limitAt(0, "the file is larger than %d MiB: split it", MaxFileSize>>20)

// File returns the objects in a YAML or JSON file, in their order. A file with
// errors has no objects: half a file is not what its author meant.
func File(data []byte) ([]Object, []*Error) {
	if len(data) > MaxFileSize {
		return nil, []*Error{ErrTooLarge}
	}
	return Stream(bytes.NewReader(data), math.MaxInt)
}

// Stream is File in bounded memory: only the objects in the first budget bytes keep their JSON. Reread has the others'.
func Stream(r io.Reader, budget int) ([]Object, []*Error) {
	var (
		objects []Object
		faults  []*Error
	)
	values := converter{}
	for root, err := range documents(r) {
		known := len(objects)
		if err == nil {
			objects, err = appendDocument(objects, &values, root)
		}
		for i := known; i < len(objects); i++ {
			budget -= len(objects[i].JSON)
			if budget < 0 {
				objects[i].JSON = nil
			}
		}
		if err == nil && len(objects) > maxObjects {
			err = limitAt(root.Line, "the file has more than %d objects: split it", maxObjects)
		}
		if err != nil {
			faults = append(faults, err)
			if err.limit || len(faults) == maxErrors {
				break
			}
		}
	}
	if len(faults) > 0 {
		return nil, faults
	}
	return objects, nil
}

// Reread returns the objects from the one on line on, until they have budget bytes of JSON. It leaves out what has errors.
func Reread(r io.Reader, line, budget int) (objects []Object) {
	values := converter{}
	for chunk := range chunksFrom(r, line) {
		known := len(objects)
		roots, _ := parseChunk(chunk.text, chunk.firstLine)
		for _, root := range roots {
			objects, _ = appendDocument(objects, &values, root)
		}
		for _, o := range objects[known:] {
			budget -= len(o.JSON)
		}
		if budget <= 0 {
			break
		}
	}
	return objects
}

// Text returns a file's content as UTF-8 with LF line ends.
func Text(data []byte) (text []byte, err error) {
	for line, err := range lines(bytes.NewReader(data)) {
		if err != nil {
			return nil, err
		}
		text = append(text, line...)
	}
	return text, nil
}

func appendDocument(objects []Object, values *converter, root *yaml.Node) ([]Object, *Error) {
	value, err := values.document(root)
	if err != nil || value == nil {
		return objects, err
	}
	return appendObjects(objects, value, root)
}

// Values returns the documents of a file that need not hold objects, such as a
// kustomization or a patch. It returns the well-formed ones even with an error.
func Values(data []byte) ([]any, error) {
	var (
		all   []any
		first error
	)
	values := converter{}
	for root, err := range documents(bytes.NewReader(data)) {
		var value any
		if err == nil {
			value, err = values.document(root)
		}
		switch {
		case err == nil:
			all = append(all, value)
		case err.limit:
			return all, err
		case first == nil:
			first = err
		}
	}
	return all, first
}

// IsLimit reports whether err refuses a file for its size or shape.
func IsLimit(err error) bool {
	var fault *Error
	return errors.As(err, &fault) && fault.limit
}
