package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestWrite(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	write := func(content string, mode os.FileMode) os.FileInfo {
		t.Helper()
		err := Write(path, []byte(content), mode)
		data, readErr := os.ReadFile(path)
		info, statErr := os.Stat(path)
		if err = errors.Join(err, readErr, statErr); err != nil || string(data) != content || info.Mode() != mode {
			t.Fatalf("got %q, %v, %v", data, info, err)
		}
		return info
	}
	if err := os.WriteFile(filepath.Join(dir, ".file.tmp"), []byte("from a crash"), 0o400); err != nil {
		t.Fatal(err)
	}
	first := write("one", 0o666)
	if !os.SameFile(first, write("one", 0o666)) {
		t.Error("an unchanged file was written again")
	}
	if os.SameFile(first, write("two", 0o666)) {
		t.Error("the file was changed in place")
	}
	write("two", 0o600)
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("left behind: %v", entries)
	}
}
