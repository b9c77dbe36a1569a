package harness

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

// RequireRoot skips the test without root or one of the programs. With CI set, it fails instead.
func RequireRoot(t testing.TB, programs ...string) {
	t.Helper()
	if os.Geteuid() != 0 {
		lacking(t, "root")
	}
	Require(t, programs...)
}

// Require is RequireRoot for any user.
func Require(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			lacking(t, program)
		}
	}
}

func lacking(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal("this test needs", what)
	}
	t.Skip("this test needs", what)
}

// UnifiedCgroups is where cgroup2 is mounted, alone or beside version 1.
func UnifiedCgroups() string {
	var stat unix.Statfs_t
	if err := unix.Statfs("/sys/fs/cgroup", &stat); err != nil || stat.Type != unix.CGROUP2_SUPER_MAGIC {
		return "/sys/fs/cgroup/unified"
	}
	return "/sys/fs/cgroup"
}

// NewCgroup makes a cgroup, and removes it with all below it when the test ends.
func NewCgroup(t testing.TB, parent string) string {
	t.Helper()
	cgroup, err := os.MkdirTemp(parent, "lite-test-")
	if err != nil {
		t.Fatalf("this test needs to make cgroups: %v", err)
	}
	t.Cleanup(func() {
		Eventually(t, "the test's cgroups to empty", func() error {
			var dirs []string
			err := filepath.WalkDir(cgroup, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() {
					dirs = append(dirs, path)
				}
				return err
			})
			for _, dir := range slices.Backward(dirs) {
				err = errors.Join(err, os.Remove(dir))
			}
			return err
		})
	})
	return cgroup
}
