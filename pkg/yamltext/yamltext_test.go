package yamltext

import (
	"io"
	"strings"
	"testing"
)

func TestEncodings(t *testing.T) {
	for name, c := range map[string]struct{ saved, want string }{
		"UTF-8":               {"a: é\n", "a: é\n"},
		"UTF-8 with a mark":   {"\xef\xbb\xbfa: é\n", "a: é\n"},
		"UTF-16LE":            {"\xff\xfea\x00:\x00 \x00\xe9\x00\n\x00", "a: é\n"},
		"UTF-16BE":            {"\xfe\xff\x00a\x00:\x00 \x00\xe9\x00\n", "a: é\n"},
		"shorter than a mark": {"a", "a"},
		// It must reach NotText as it is, and not as a replacement character in someone's password.
		"Latin-1": {"a: \xe9\n", "a: \xe9\n"},
	} {
		if got, err := io.ReadAll(NewReader(strings.NewReader(c.saved))); err != nil || string(got) != c.want {
			t.Errorf("%s: got %q (%v), want %q", name, got, err, c.want)
		}
	}
}

func TestFaultsNameTheirLine(t *testing.T) {
	for name, c := range map[string]struct {
		check func([]byte) Fault
		text  string
		line  int
		says  string
	}{
		"text":                        {NotText, "a: é \ufffd\n", 0, ""},
		"zeros after a power cut":     {NotText, "a: 1\nb: 2\n\x00\x00", 3, "NUL"},
		"UTF-16 with no mark":         {NotText, "a\x00:\x00", 1, "NUL"},
		"Latin-1":                     {NotText, "a: 1\nb: \xe9\n", 2, "not UTF-8"},
		"Latin-1 after a real U+FFFD": {NotText, "a: \ufffd\nb: \xe9\n", 2, "not UTF-8"},

		"a fence":                       {Pasted, "# from a chat\n```yaml\na: 1\n```\n", 2, "fence"},
		"a fence in a block of text":    {Pasted, "a: |\n  ```\n", 0, ""},
		"a no-break space as indent":    {Pasted, "a:\n\u00a0 b: 1\n", 2, "no-break"},
		"a no-break space after a key":  {Pasted, "a: 1\nb:\u00a02\n", 2, "no-break"},
		"a no-break space at the end":   {Pasted, "a: 1\u00a0\r\n", 1, "no-break"},
		"a no-break space in a value":   {Pasted, "a: 5\u00a0km\n", 0, ""},
		"a no-break space in a comment": {Pasted, "a: 1 # note:\u00a0\n", 0, ""},
	} {
		if got := c.check([]byte(c.text)); got.Line != c.line || !strings.Contains(got.Message, c.says) {
			t.Errorf("%s: got %+v, want line %d and %q", name, got, c.line, c.says)
		}
	}
}
