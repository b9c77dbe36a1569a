// Package yamltext reads the text of YAML files as people save and paste it.
package yamltext

import (
	"bytes"
	"io"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader returns the text of r as UTF-8.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Fault is a line that YAML cannot take, and why. The zero value means none.
type Fault struct {
	// Line counts from 1.
	Line    int
	Message string
}

// NotText finds the first line of what NewReader returned that is not text.
func NotText(text []byte) Fault {
	if at := bytes.IndexByte(text, 0); at >= 0 {
		return Fault{lineAt(text, at), "the file holds a NUL byte, so it is damaged or not text: copy it again, or save it as UTF-8"}
	}
	if utf8.Valid(text) {
		return Fault{}
	}
	for at := 0; ; {
		r, size := utf8.DecodeRune(text[at:])
		if r == utf8.RuneError && size == 1 {
			return Fault{lineAt(text, at), "the text is not UTF-8: save the file as UTF-8"}
		}
		at += size
	}
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte{'\n'}) }

// NoBreakSpace explains a no-break space where YAML needs a plain one.
const NoBreakSpace = "the line has a no-break space, as text copied from a web page does: use plain spaces"

var pasteMarks = []struct {
	pattern *regexp.Regexp
	message string
}{
	{regexp.MustCompile("(?m)^```"), "the text is wrapped in a Markdown fence: remove the lines with ```"},
	{regexp.MustCompile(`(?m)^([ -]*|[^#\n]*\w: *)\x{A0}|^[^#\n]*\x{A0} *\r?$`), NoBreakSpace},
}

// Pasted finds what copying from a chat or a web page leaves behind. A block of text may hold the same by right.
func Pasted(text []byte) Fault {
	for _, mark := range pasteMarks {
		if at := mark.pattern.FindIndex(text); at != nil {
			return Fault{lineAt(text, at[0]), mark.message}
		}
	}
	return Fault{}
}
