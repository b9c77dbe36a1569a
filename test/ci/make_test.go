package ci

import (
	"os/exec"
	"testing"

	h "github.com/lite/lite/test/harness"
)

func TestATargetThatWouldTestNothingFails(t *testing.T) {
	// -o keeps make from building what these need.
	for phrase, args := range map[string][]string{
		"neither local nor simulated": {"conformance", "NODE=typo", "-o", "bin/conformance/e2e.test"},
		"no test in test/release":     {"test-release", "ONLY=typo", "NFPM=Makefile"},
	} {
		h.Run(t, exec.Command("make", append([]string{"-C", h.Root(), "-o", "build"}, args...)...)).Expect(t, 2, phrase)
	}
}
