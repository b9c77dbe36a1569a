package footprint

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	h "github.com/lite/lite/test/harness"
)

var parent = flag.String("cgroup", "",
	"a memory cgroup in which the benchmark may make one (default: its own under version 1, or the root of version 2)")

// BenchmarkInCgroup starts lite with little memory, and has it serve kubectl,
// OpenAPI v2 and 100 Deployments at the default request rate. It fails if lite is
// killed, or spends its time paging.
func BenchmarkInCgroup(b *testing.B) {
	for _, mib := range []int{160, 128} {
		b.Run(fmt.Sprintf("%dMiB", mib), func(b *testing.B) {
			var ready, served time.Duration
			for b.Loop() {
				c := newLiteInCgroup(b, mib)
				ready += c.start(false)
				began := time.Now()
				c.use()
				h.Must(c.client.Discovery().OpenAPISchema())
				c.addDeployments(0, 100)
				served += time.Since(began)
				c.stop()
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(ready.Seconds()/float64(b.N), "ready-s")
			b.ReportMetric(served.Seconds()/float64(b.N), "served-s")
		})
	}
}

// newLiteInCgroup returns a lite that is killed if one of its runs takes ten minutes.
func newLiteInCgroup(b *testing.B, mib int, flags ...string) *cluster {
	c, join, program := newLite(b), makeCgroup(b, mib), uncachedCopy(b, h.Binary(b))
	c.launch = func(bool) {
		c.run(inCgroup(h.ServerCommand(b, c.dir, append(flags, "--https-listen-port="+c.port)...), join, program))
		timer := time.AfterFunc(10*time.Minute, c.processes[0].Kill)
		b.Cleanup(func() { timer.Stop() })
		c.processes[0].WaitReady(b)
		c.connect()
	}
	return c
}

// inCgroup makes a command run a program after it has joined a cgroup.
func inCgroup(cmd *exec.Cmd, join, program string) *exec.Cmd {
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `echo $$ > "$0" && exec "$@"`, join, program}, cmd.Args[1:]...)
	return cmd
}

// makeCgroup returns the file that moves a process into a new group without swap.
func makeCgroup(b testing.TB, mib int) string {
	dir := cmp.Or(*parent, h.UnifiedCgroups())
	if _, own, ok := strings.Cut(string(h.Must(os.ReadFile("/proc/self/cgroup"))), ":memory:"); ok && *parent == "" {
		own, _, _ = strings.Cut(own, "\n")
		dir = filepath.Join("/sys/fs/cgroup/memory", own)
	}
	group, err := os.MkdirTemp(dir, "lite-bench-")
	if err != nil {
		b.Fatalf("%v: run as root, or name a delegated cgroup in CGROUP", err)
	}
	b.Cleanup(func() { h.Eventually(b, "the cgroup to go", func() error { return unix.Rmdir(group) }) })
	limit := strconv.Itoa(mib << 20)
	settings := [][2]string{{"memory.max", limit}, {"memory.swap.max", "0"}}
	if _, err := os.Stat(filepath.Join(group, "memory.limit_in_bytes")); err == nil {
		settings = [][2]string{{"memory.limit_in_bytes", limit}, {"memory.swappiness", "0"}}
	}
	for _, setting := range settings {
		h.WriteFile(b, filepath.Join(group, setting[0]), setting[1])
	}
	return filepath.Join(group, "cgroup.procs")
}

// uncachedCopy makes the program's pages count against the group: those in the
// page cache already are charged to whoever read them first.
func uncachedCopy(b *testing.B, program string) string {
	f := h.Must(os.OpenFile(filepath.Join(b.TempDir(), "lite"), os.O_CREATE|os.O_WRONLY, 0o700))
	h.Must(f.Write(h.Must(os.ReadFile(program))))
	if err := errors.Join(f.Sync(), unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED), f.Close()); err != nil {
		b.Fatal(err)
	}
	return f.Name()
}
