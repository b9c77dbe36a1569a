//go:build linux

package images

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func writeFile(t *testing.T, name string, content []byte) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, content, 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

// QEMU runs each architecture, and shows each system call.
func TestPauseProgram(t *testing.T) {
	for arch, c := range map[string]struct{ qemu, sleep string }{
		"amd64": {"qemu-x86_64-static", "pause("}, "arm64": {"qemu-aarch64-static", "ppoll("}, "arm": {"qemu-arm-static", "pause("},
	} {
		t.Run(arch, func(t *testing.T) {
			h.Require(t, c.qemu)
			cmd := exec.CommandContext(t.Context(), c.qemu, "-strace", writeFile(t, "pause", must(pauseProgram(arch))))
			trace := bufio.NewReader(must(cmd.StderrPipe()))
			must(0, cmd.Start())
			t.Cleanup(func() { _ = cmd.Wait() }) // it is killed
			first, _ := trace.ReadString('\n')
			second, _ := trace.ReadString('(')
			if !strings.Contains(first, "rt_sigaction(SIGCHLD") || !strings.HasSuffix(first, "= 0\n") ||
				!strings.HasSuffix(second, c.sleep) {
				t.Errorf("it made these calls:\n%s%s", first, second)
			}
			// QEMU passes SIG_IGN on to the kernel. SIGCHLD is bit 16.
			status := string(must(os.ReadFile(filepath.Join("/proc", strconv.Itoa(cmd.Process.Pid), "status"))))
			_, ignored, _ := strings.Cut(status, "SigIgn:\t")
			if must(strconv.ParseUint(ignored[:16], 16, 64))&(1<<16) == 0 {
				t.Errorf("SIGCHLD is not ignored: %.16s", ignored)
			}
		})
	}
}
