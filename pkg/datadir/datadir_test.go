package datadir

import (
	"io/fs"
	"os"
	"strings"
	"testing"
)

func TestOnlyLitesOwnDirectoryIsMadePrivate(t *testing.T) {
	for entry, want := range map[string]fs.FileMode{"manifests": 0o700, "replaced": 0o700, "lost+found": 0o700, "postgresql": 0o755} {
		dir := Dir(t.TempDir())
		if err := os.Mkdir(dir.Join(entry), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.Chmod(string(dir), 0o755); err != nil {
			t.Fatal(err)
		}
		lock, err := dir.Lock()
		if err != nil {
			t.Fatal(err)
		}
		if info, err := os.Stat(string(dir)); err != nil || info.Mode().Perm() != want {
			t.Errorf("with %s in it: %v, %v", entry, info.Mode(), err)
		}
		if err := lock.Unlock(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFormat(t *testing.T) {
	for content, want := range map[string]string{
		"1\n": "", "1\r\n": "", "2\n": "has format 2", "": "does not hold", "\x00\x00": "does not hold",
	} {
		dir := Dir(t.TempDir())
		if err := os.WriteFile(dir.formatFile(), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := dir.CheckFormat(); (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%q gives %v", content, err)
		}
	}
}
