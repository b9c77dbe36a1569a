package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// RequireRoot skips the test without root or one of the programs. With CI set, it fails instead.
// A test that needs unshare also needs the right to use it, which root in a container may lack.
func RequireRoot(t testing.TB, programs ...string) {
	t.Helper()
	if os.Geteuid() != 0 {
		Lacking(t, "root")
	}
	Require(t, programs...)
	if slices.Contains(programs, "unshare") && exec.Command("unshare", "--mount", "--net", "true").Run() != nil {
		Lacking(t, "the right to make namespaces")
	}
}

// Require is RequireRoot for any user.
func Require(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			Lacking(t, program)
		}
	}
}

// RequireUserNamespaces is Require for those, which some distributions restrict.
func RequireUserNamespaces(t testing.TB) {
	t.Helper()
	Require(t, "unshare")
	if exec.Command("unshare", "--map-root-user", "--mount", "--net", "true").Run() != nil {
		Lacking(t, "user namespaces")
	}
}

// Lacking is the one way to skip a test. It adds a line to the list that `make test` ends with.
func Lacking(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal("this test needs", what)
	}
	if path := os.Getenv("SKIPPED_TESTS_FILE"); path != "" {
		list := Must(os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))
		Must(fmt.Fprintf(list, "%s: %s needs %s\n", strings.TrimPrefix(Must(os.Getwd()), Root()+"/"), t.Name(), what))
		_ = list.Close()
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
