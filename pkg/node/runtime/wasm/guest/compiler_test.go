//go:build linux

package guest

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
)

// TestMain stands in for a compiler whose engine has blamed the module for a lack of memory.
func TestMain(m *testing.M) {
	if os.Args[0] == compilerName {
		fmt.Fprint(os.Stderr, "is damaged: wazy failed to compile: cannot allocate memory")
		os.Exit(exitRefused)
	}
	m.Run()
}

func TestALackOfMemoryIsNoRefusal(t *testing.T) {
	h.RequireRoot(t)
	err := Compile(t.Context(), os.DevNull, t.TempDir(), 200<<20)
	if err == nil || errors.As(err, new(Refusal)) || !strings.Contains(err.Error(), "the 200 MiB that the node can spare") {
		t.Errorf("got %v", err)
	}
}
