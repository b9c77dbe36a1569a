package parse

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
	"regexp"
	"strings"

	"github.com/lite/lite/pkg/yamltext"
)

// chunk is a part of a file that can be parsed by itself.
type chunk struct {
	firstLine int
	text      []byte
}

var byteOrderMark = []byte("\uFEFF")

// lines yields the lines of a file, each with its LF unless it is an unfinished last one.
// A line is valid until the next.
func lines(r io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		scanner := bufio.NewScanner(yamltext.NewReader(r))
		scanner.Buffer(nil, maxDocumentSize)
		scanner.Split(new(lineSplitter).split)
		for scanner.Scan() {
			// Joining files with cat leaves their marks at the start of a line.
			if !yield(bytes.TrimPrefix(scanner.Bytes(), byteOrderMark), nil) {
				return
			}
		}
		if err := scanner.Err(); err != nil {
			yield(nil, err)
		}
	}
}

// lineSplitter ends a line where YAML does: at LF, CRLF or CR.
type lineSplitter struct {
	// searched keeps a long line, which arrives in pieces, from being searched from its start for each.
	searched int
}

func (s *lineSplitter) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data[s.searched:], "\r\n")
	if end < 0 {
		s.searched = len(data)
		if atEOF && len(data) > 0 {
			s.searched = 0
			return len(data), data, nil
		}
		return 0, nil, nil
	}
	end, s.searched = end+s.searched, 0
	rest := bytes.TrimLeft(data[end:], "\r")
	switch {
	case len(rest) == 0 && !atEOF:
		return 0, nil, nil
	case len(rest) > 0 && rest[0] == '\n':
		advance = len(data) - len(rest) + 1
	default:
		advance = end + 1
	}
	data[end] = '\n'
	return advance, data[:end+1], nil
}

// chunks splits a file before each "---", and yields every part that is more than comments. It holds only one in memory.
// An error ends it.
func chunks(r io.Reader) iter.Seq2[chunk, *Error] {
	return func(yield func(chunk, *Error) bool) {
		document, number, content := chunk{firstLine: 1}, 0, false
		var (
			list  *longList
			count int
		)
		finish := func() bool {
			if list != nil {
				return list.finish(yield)
			}
			return !content || yield(document, nil)
		}
		for line, err := range lines(r) {
			number++
			if fault := lineFault(line, number, err); fault != nil {
				yield(chunk{}, fault)
				return
			}
			rest, marker := cutMarker(line, "---")
			if marker {
				if !finish() {
					return
				}
				document, content, list, count = chunk{firstLine: number}, false, nil, 0
			}
			if _, end := cutMarker(line, "..."); !end && !isBlank(rest) && !bytes.HasPrefix(line, []byte("%YAML")) {
				content = true
			}
			if content && list == nil {
				count += entries(line)
			}
			switch {
			case !content:
				document.firstLine = number + 1
				continue
			case list == nil && len(document.text)+len(line) <= maxDocumentSize && count <= maxEntries:
				document.text = append(document.text, line...)
				continue
			case list == nil:
				list = &longList{rest: chunk{firstLine: document.firstLine}, next: document.firstLine, refusal: documentTooLarge}
				if count > maxEntries {
					list.refusal = tooManyEntries
				}
				for earlier := range bytes.Lines(document.text) {
					if !list.add(earlier, yield) {
						return
					}
				}
				document.text = nil
			}
			if !list.add(line, yield) {
				return
			}
		}
		finish()
	}
}

func lineFault(line []byte, number int, err error) *Error {
	switch {
	case errors.Is(err, bufio.ErrTooLong):
		return documentTooLarge(number)
	case err != nil:
		return errorAt(0, "cannot be read: %v", err)
	}
	if fault := yamltext.NotText(line); fault.Message != "" {
		return errorAt(number, "%s", fault.Message)
	}
	return nil
}

func documentTooLarge(line int) *Error {
	return limitAt(line, "the document is larger than %d MiB, and the API takes no such object: keep large data in a volume or an image, "+
		"and put a line with --- between objects", maxDocumentSize>>20)
}

func cutMarker(line []byte, marker string) (rest []byte, found bool) {
	rest, found = bytes.CutPrefix(line, []byte(marker))
	if found && (len(rest) == 0 || strings.IndexByte(" \t\n", rest[0]) >= 0) {
		return rest, true
	}
	return line, false
}

func isBlank(line []byte) bool {
	line = bytes.TrimSpace(line)
	return len(line) == 0 || line[0] == '#'
}

// longList takes apart a document that is too large to parse whole, which only a List can be. It goes by indentation,
// as kubectl prints YAML and JSON.
type longList struct {
	// rest is the document without its items.
	item, rest chunk
	next       int
	// refusal names the limit that the document is past.
	refusal func(line int) *Error
	// inItems is set from the line "items" to the end of the last item. indent is that of an item's first line.
	inItems bool
	indent  int
}

var (
	itemsField = regexp.MustCompile(`^(items:|\s+"items": *\[)\s*$`)
	listKind   = regexp.MustCompile(`(?m)^(kind: *|\s+"kind": *")List\b`)
)

func (l *longList) add(line []byte, yield func(chunk, *Error) bool) bool {
	number, text := l.next, bytes.TrimLeft(line, " \t")
	indent := len(line) - len(text)
	l.next++
	into := &l.item
	switch dash, isItem := cutMarker(text, "-"); {
	case !l.inItems:
		l.inItems, into = itemsField.Match(line), &l.rest
	case isBlank(line), l.item.text != nil && (indent > l.indent || indent == l.indent && text[0] == '}'):
	case !l.flush(yield):
		return false
	case isItem:
		l.item, l.indent = chunk{number, bytes.Repeat([]byte{' '}, indent+1)}, indent
		line = dash
	case text[0] == '{':
		l.item, l.indent = chunk{firstLine: number}, indent
	default:
		l.inItems, into = false, &l.rest
	}
	into.text = append(into.text, line...)
	if len(into.text) > maxDocumentSize {
		yield(chunk{}, l.refusal(into.firstLine))
		return false
	}
	return true
}

func (l *longList) flush(yield func(chunk, *Error) bool) bool {
	item := l.item
	l.item = chunk{}
	if text := bytes.TrimSpace(item.text); bytes.HasPrefix(text, []byte("{")) {
		item.text = bytes.TrimSuffix(text, []byte(","))
	}
	return item.firstLine == 0 || yield(item, nil)
}

func (l *longList) finish(yield func(chunk, *Error) bool) bool {
	if !listKind.Match(l.rest.text) {
		yield(chunk{}, l.refusal(l.rest.firstLine))
		return false
	}
	return l.flush(yield)
}
