// Package smalldisk gives a test small file systems of its own. It needs no
// root, and nothing outside the test sees the mounts.
package smalldisk

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

const insideVariable = "SMALLDISK_INSIDE"

// Enter runs the calling top-level test again in a mount namespace of its own.
// It returns true in that run, and false once that run has passed.
func Enter(t *testing.T) bool {
	t.Helper()
	if os.Getenv(insideVariable) == t.Name() {
		return true
	}
	requireUserNamespaces(t)
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	cmd.Env = append(os.Environ(), insideVariable+"="+t.Name())
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	output, err := cmd.CombinedOutput()
	// A skip, or no test at all, also exits 0.
	if err != nil || !bytes.Contains(output, []byte("--- PASS: "+t.Name()+" ")) {
		t.Fatalf("in its namespace, the test did not pass: %v\n%s", err, output)
	}
	return false
}

// requireUserNamespaces skips as the harness does. That imports the datastore, whose own tests use this package.
func requireUserNamespaces(t *testing.T) {
	t.Helper()
	if exec.Command("unshare", "--map-root-user", "--mount", "true").Run() == nil {
		return
	}
	if os.Getenv("CI") != "" {
		t.Fatal("this test needs user namespaces")
	}
	// Only `make test` keeps this list.
	if list, err := os.OpenFile(os.Getenv("SKIPPED_TESTS_FILE"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_, _ = fmt.Fprintf(list, "datastore: %s needs user namespaces\n", t.Name())
		_ = list.Close()
	}
	t.Skip("this test needs user namespaces")
}

// Mount puts an empty file system of the given size on dir, and returns dir.
func Mount(t *testing.T, dir string, mebibytes int) string {
	t.Helper()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Mount("tmpfs", dir, "tmpfs", syscall.MS_NOEXEC, fmt.Sprintf("size=%dm,mode=700", mebibytes)); err != nil {
		t.Fatalf("mounting a tmpfs: %v", err)
	}
	t.Cleanup(func() {
		if err := syscall.Unmount(dir, syscall.MNT_DETACH); err != nil {
			t.Error(err)
		}
	})
	return dir
}

// Subdir makes a new directory in dir, so that a disk can be filled again.
func Subdir(t *testing.T, dir string) string {
	t.Helper()
	sub, err := os.MkdirTemp(dir, "")
	if err != nil {
		t.Fatal(err)
	}
	return sub
}

// Fill takes all the room that is left on a file system from Mount. The
// function that it returns gives the room back.
func Fill(t *testing.T, dir string) (free func()) {
	t.Helper()
	f, err := os.Create(filepath.Join(dir, ".filler"))
	for block := make([]byte, 4096); err == nil; {
		_, err = f.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	return func() {
		if err := errors.Join(f.Close(), os.Remove(f.Name())); err != nil {
			t.Fatal(err)
		}
	}
}
