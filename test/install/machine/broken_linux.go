package machine

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/lite/lite/pkg/version"
	h "github.com/lite/lite/test/harness"
)

// BuildBroken writes a program that passes for a newer lite, and does not start.
func BuildBroken(t *testing.T, to string) string {
	t.Helper()
	h.Run(t, exec.Command("go", "build", "-C", filepath.Join(h.Root(), "test/install/testdata/broken"), "-o", to,
		"-ldflags=-X main.kubernetes="+version.Kubernetes)).Expect(t, 0)
	return to
}
