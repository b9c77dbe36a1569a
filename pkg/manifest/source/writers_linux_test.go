package source

import (
	"os"
	"path/filepath"
	"testing"
)

// This is how a server that is not root knows of root's copy.
func TestEventsTellOfAnOpenFile(t *testing.T) {
	dir, events := t.TempDir(), newCloseEvents()
	defer events.close()
	events.watch(dir)
	name := filepath.Join(dir, "a.yaml")
	file, err := os.Create(name)
	must(t, err)
	_, err = file.WriteString("half")
	must(t, err)
	_, err = os.ReadFile(name)
	must(t, err)
	if !events.unclosed(name) {
		t.Error("a reader has ended the write")
	}
	must(t, file.Close())
	if events.unclosed(name) {
		t.Error("it still counts as open")
	}
}
