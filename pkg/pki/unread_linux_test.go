package pki

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Reading this file at its start fails as a bad sector does.
const failingFile = "/proc/self/mem"

func TestFileThatCannotBeReadIsNotDamaged(t *testing.T) {
	for _, name := range []string{"server-ca.key", "server-ca.crt", "serving.pem"} {
		dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
		files, path := In(dir), filepath.Join(dir, name)
		for _, err := range []error{files.Ensure(nil, time.Now(), log), os.Remove(path), os.Symlink(failingFile, path)} {
			if err != nil {
				t.Fatal(err)
			}
		}
		err := files.Ensure(nil, time.Now(), log)
		if target, _ := os.Readlink(path); target != failingFile || err == nil || !strings.Contains(err.Error(), "the disk is failing") {
			t.Errorf("%s now leads to %q, after %v", name, target, err)
		}
	}
}
