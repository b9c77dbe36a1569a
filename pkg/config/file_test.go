package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAPastedFileNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"```yaml\nnode: local\n```\n":              ":1: the text is wrapped in a Markdown fence",
		"log-level: info\nnode:\u00a0local\n":      ":2: the line has a no-break space",
		"tls-san:\n\u00a0\u00a0- a.example\n":      ":2: the line has a no-break space",
		"data-dir: /srv/lite\u00a0\r\n":            ":1: the line has a no-break space",
		"n\x00o\x00d\x00e\x00:\x00":                ":1: the file holds a NUL byte",
		"# a\u00a0note\ndata-dir: /srv/caf\xe9\n":  ":2: the text is not UTF-8",
		"\xff\xfex\x00:\x00 \x001\x00\r\x00\n\x00": `:1: unknown key "x"`,
	} {
		path := filepath.Join(t.TempDir(), "config.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		l := loader{settings: map[string]Setting{"node": {}}}
		l.readFile(path, true)
		if len(l.problems.Errors) != 1 || !strings.Contains(l.problems.Errors[0], path+want) {
			t.Errorf("%q gives %q, want %q", text, l.problems.Errors, want)
		}
	}
}
