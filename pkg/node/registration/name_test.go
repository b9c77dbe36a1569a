package registration

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestAnyHostNameGivesALegalOne(t *testing.T) {
	for host, want := range map[string]string{
		"Edge-17.Example.com": "edge-17.example.com", "my_pi": "my-pi", "(none)": "none", "": "lite", "ラズパイ": "lite",
		strings.Repeat("a", 62) + ".b": strings.Repeat("a", 62),
	} {
		if got := legal(host); got != want {
			t.Errorf("%q gives %q, want %q", host, got, want)
		}
	}
}

func TestAChosenNameIsRememberedAndTheIDStays(t *testing.T) {
	file, ids := filepath.Join(t.TempDir(), "node"), map[string]bool{}
	for _, step := range [][2]string{{"first", "first"}, {"", "first"}, {"second", "second"}} {
		name, id, err := Identity(step[0], file)
		ids[id] = true
		if name != step[1] || id == "" || len(ids) != 1 || err != nil {
			t.Errorf("with %q chosen: %q, %v, %v", step[0], name, ids, err)
		}
	}
}
