package device

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	h "github.com/lite/lite/test/harness"
)

func TestKillForLackOfMemory(t *testing.T) {
	t.Parallel()
	h.RequireRoot(t)
	parent, limit := "/sys/fs/cgroup/memory", "memory.limit_in_bytes"
	if _, err := os.Stat(parent); err != nil {
		parent, limit = h.UnifiedCgroups(), "memory.max"
	}
	cgroup, dir := h.NewCgroup(t, parent), h.NewDir(t)
	start := func() *h.Server {
		cmd := h.ServerCommand(t, dir)
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-ec", `echo 0 >"$0/cgroup.procs"; exec "$@"`, cgroup}, cmd.Args...)
		return h.Launch(t, dir, cmd)
	}
	const verdict = "was killed for lack of memory"

	// The server gets as far as its data directory, but cannot start in this.
	h.WriteFile(t, filepath.Join(cgroup, limit), "40M")
	for name, none := range map[string]string{"memory.swappiness": "0", "memory.swap.max": "0"} {
		_ = os.WriteFile(filepath.Join(cgroup, name), []byte(none), 0o600) // each version has one of them
	}
	s := start()
	s.Wait(t)
	s.Lite(t, "status").Expect(t, 1, verdict, "40 MiB", "MemoryMax")

	h.WriteFile(t, filepath.Join(cgroup, limit), "1G")
	s = start()
	s.WaitReady(t)
	s.Lite(t, "status").Expect(t, 0, verdict)

	s.Kill()
	if r := s.Lite(t, "status").Expect(t, 1, "killed, crashed or lost power"); strings.Contains(r.Stdout, "lack of memory") {
		t.Errorf("any kill is put down to memory: %v", r)
	}
}

func TestOutOfFileDescriptors(t *testing.T) {
	t.Parallel()
	s := h.Start(t)
	var usual unix.Rlimit
	must(t, unix.Prlimit(s.Cmd.Process.Pid, unix.RLIMIT_NOFILE, nil, &usual))
	s.Kubectl(t, "get", "namespaces")
	// This connection is open before the descriptors run out.
	report := func() string {
		return string(h.Must(s.Client.Discovery().RESTClient().Get().AbsPath("/lite/status").DoRaw(t.Context())))
	}
	report()
	must(t, unix.Prlimit(s.Cmd.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: usual.Max}, nil))

	for _, text := range []string{report(), s.Lite(t, "status").Expect(t, 1).Stdout} {
		if !strings.Contains(text, "run out of file descriptors") || strings.Contains(text, " away") || strings.Contains(text, "reissues") {
			t.Errorf("the status is %s", text)
		}
	}
	must(t, unix.Prlimit(s.Cmd.Process.Pid, unix.RLIMIT_NOFILE, &usual, nil))
	h.Eventually(t, "lite to be well", func() error { return s.Healthy(t) })
	if moved := h.Must(filepath.Glob(fmt.Sprint(s.Dir.PKI(), "/*.damaged"))); moved != nil {
		t.Errorf("%v were taken for damaged", moved)
	}
}
