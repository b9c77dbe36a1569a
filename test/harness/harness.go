// Package harness drives the built lite binary for end-to-end tests.
package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience bounds every wait. It is far above any expected time: tests wait
// for conditions, and speed belongs to benchmarks.
const Patience = 150 * time.Second

// Root is the directory of the repository.
func Root() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "Makefile")); err == nil {
			break
		}
	}
	return dir
}

var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("LITE_BINARY"); path != "" {
		return path, nil
	}
	if out, err := exec.Command("make", "-C", Root(), "build").CombinedOutput(); err != nil {
		return "", fmt.Errorf("make build: %w\n%s", err, out)
	}
	return filepath.Join(Root(), "bin", "lite"), nil
})

// Binary is $LITE_BINARY, which `make test` sets, or else a fresh `make build`.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := binary()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Command prepares lite so that it sees none of this machine's configuration,
// and ends if the test process does.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	program := Binary(t)
	// `make test-core` tests a build that has no kubectl, and borrows the full build's.
	if full := os.Getenv("LITE_KUBECTL_BINARY"); full != "" && len(args) > 0 && args[0] == "kubectl" {
		program = full
	}
	cmd := exec.Command(program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "LITE_") || strings.HasPrefix(entry, "KUBECONFIG=") || strings.HasPrefix(entry, "JOURNAL_STREAM=")
	})
	cmd.Env = append(cmd.Env, "LITE_CONFIG="+os.DevNull, "KUBECACHEDIR="+t.TempDir(), "KUBERC=off")
	cmd.SysProcAttr = endWithTest()
	cmd.WaitDelay = time.Second
	return cmd
}

// Result is how a command ended.
type Result struct {
	Code           int
	Stdout, Stderr string
}

func (r Result) String() string {
	return fmt.Sprintf("exit code %d\nstdout: %s\nstderr: %s", r.Code, r.Stdout, r.Stderr)
}

// Expect fails the test unless the code is as given and the output holds every phrase.
func (r Result) Expect(t testing.TB, code int, phrases ...string) Result {
	t.Helper()
	if r.Code != code {
		t.Fatalf("want exit code %d, got %v", code, r)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.Stdout+r.Stderr, phrase) {
			t.Fatalf("want %q in the output, got %v", phrase, r)
		}
	}
	return r
}

// Lite runs lite to its end.
func Lite(t testing.TB, args ...string) Result {
	t.Helper()
	return Run(t, Command(t, args...))
}

// Run runs a command to its end.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer time.AfterFunc(2*Patience, func() { _ = cmd.Process.Kill() }).Stop()
	if err := cmd.Wait(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return Result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// Eventually fails the test unless check returns nil within Patience.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	for err := check(); err != nil; err = check() {
		select {
		case <-ctx.Done():
			t.Fatalf("gave up waiting for %s: %v", what, err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// WriteFile writes a file and the directories above it, and returns its path.
func WriteFile(t testing.TB, path, content string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}
