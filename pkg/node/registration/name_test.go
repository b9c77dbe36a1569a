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

func TestAChosenNameIsRemembered(t *testing.T) {
	file := filepath.Join(t.TempDir(), "name")
	for _, chosen := range []string{"first", ""} {
		if name, err := Name(chosen, file); name != "first" || err != nil {
			t.Errorf("with %q chosen: %q, %v", chosen, name, err)
		}
	}
}
