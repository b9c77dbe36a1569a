package harness

import (
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// ComponentTools returns the directory in which npm has installed jco, with WASI's WIT and its adapter for modules.
func ComponentTools(t testing.TB) string {
	t.Helper()
	return filepath.Join(filepath.Dir(filepath.Dir(makeComponent(t, "node_modules/.bin/jco"))), "@bytecodealliance", "jco")
}

// RelayComponent returns the file of the example that componentize-js builds.
func RelayComponent(t testing.TB) string {
	t.Helper()
	return makeComponent(t, "relay.wasm")
}

var making sync.Mutex

func makeComponent(t testing.TB, name string) string {
	t.Helper()
	making.Lock()
	defer making.Unlock()
	Require(t, "npm")
	target := filepath.Join("bin", "components", name)
	if output, err := exec.Command("make", "-C", Root(), target).CombinedOutput(); err != nil {
		t.Fatalf("make %s: %v\n%s", target, err, output)
	}
	return filepath.Join(Root(), target)
}

// Adapt turns a module of WASI preview 1 into a component, with the Bytecode Alliance's adapter.
func Adapt(t testing.TB, module, file string) {
	t.Helper()
	Run(t, exec.Command(makeComponent(t, "node_modules/.bin/jco"), "new", module, "--wasi-command", "--output", file)).Expect(t, 0)
}
