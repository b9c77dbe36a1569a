package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// BuildWasm builds a package, given from the repository's root, into the module file.
func BuildWasm(t testing.TB, pkg, file string) []byte {
	t.Helper()
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", file, "./"+filepath.ToSlash(pkg))
	cmd.Dir, cmd.Env = Root(), append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "GOFLAGS=-trimpath")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", pkg, err, output)
	}
	return Must(os.ReadFile(file))
}
