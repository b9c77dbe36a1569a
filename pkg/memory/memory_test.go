package memory

import (
	"context"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"
)

func TestAvailable(t *testing.T) {
	const unlimitedV1 = "9223372036854771712\n"
	for name, c := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"no cgroup":            {nil, 512 * mib},
		"version 2, unlimited": {map[string]string{"proc/self/cgroup": "0::/a\n", "sys/fs/cgroup/a/memory.max": "max\n"}, 512 * mib},
		"version 2, a parent's limit": {map[string]string{
			"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "314572800\n", "sys/fs/cgroup/a/memory.high": "209715200\n"},
			200 * mib},
		"a container's root":  {map[string]string{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "104857600\n"}, 100 * mib},
		"above the machine's": {map[string]string{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "1073741824\n"}, 512 * mib},
		"version 1, unlimited": {
			map[string]string{"proc/self/cgroup": "4:memory:/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": unlimitedV1}, 512 * mib,
		},
		"version 1, in a container": {map[string]string{
			"proc/self/cgroup": "5:cpu:/x\n4:memory:/docker/1\n0::/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "104857600\n"},
			100 * mib},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal:  524288 kB\nMemFree:  1024 kB\n")}}
		for path, content := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(content)}
		}
		if got := Available(root); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
	if got := Available(fstest.MapFS{}); got != 0 {
		t.Errorf("with no files, got %d", got)
	}
}

func TestTheUsersSettingsWin(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "1GiB")
	t.Setenv("GOGC", "77")
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(1 << 30))
	defer debug.SetGCPercent(debug.SetGCPercent(77))
	Tune(slog.Default())
	if limit, percent := debug.SetMemoryLimit(-1), debug.SetGCPercent(77); limit != 1<<30 || percent != 77 {
		t.Errorf("they became %d and %d", limit, percent)
	}
}

func TestLimitGivesWayToALargerHeap(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	var log strings.Builder
	tuner := &Tuner{log: slog.New(slog.NewTextHandler(&log, nil)), available: 64 * mib, soft: 32 * mib}
	runtime.GC()
	tuner.adjust()
	if debug.SetMemoryLimit(-1) != 32*mib || log.Len() > 0 {
		t.Errorf("a small heap has the limit %d, and the log %q", debug.SetMemoryLimit(-1), &log)
	}
	live := make([]byte, 48*mib)
	runtime.GC()
	tuner.adjust()
	tuner.adjust()
	if debug.SetMemoryLimit(-1) < 51*mib || strings.Count(log.String(), "WARN") != 1 {
		t.Errorf("a large heap has the limit %d, and the log %q", debug.SetMemoryLimit(-1), &log)
	}
	runtime.KeepAlive(live)
}

func TestPercentFollowsTheHeap(t *testing.T) {
	// The tuner outlives its test, so it gets a process of its own.
	if os.Getenv("TUNED") == "" {
		self := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
		self.Env = []string{"TUNED=1"}
		if out, err := self.CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, out)
		}
		return
	}
	Tune(slog.Default())
	percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	for _, step := range []struct{ live, want uint64 }{{200 * mib, 40}, {1, 100}} {
		sink = make([]byte, step.live)
		for metrics.Read(percent); percent[0].Value.Uint64() != step.want; metrics.Read(percent) {
			runtime.GC()
		}
	}
}

var sink []byte

func TestMemoryGoesBackOnceAfterABurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func() { _ = new(Tuner).Run(ctx) }()
		synctest.Wait()
		sink = make([]byte, 64*mib)
		sink = nil
		time.Sleep(3 * period)
		if held := read().held; held > 32*mib {
			t.Errorf("%d MiB are still held", held/mib)
		}
		var before, after debug.GCStats
		debug.ReadGCStats(&before)
		time.Sleep(20 * period)
		debug.ReadGCStats(&after)
		if after.NumGC != before.NumGC {
			t.Errorf("%d collections ran while idle", after.NumGC-before.NumGC)
		}

		// With Go's own collections off, each that runs is one of a release's two.
		defer debug.SetGCPercent(debug.SetGCPercent(-1))
		time.Sleep(period / 2)
		for range 2 * rest / period {
			sink = make([]byte, 3*mib)
			time.Sleep(period)
		}
		debug.ReadGCStats(&before)
		if before.NumGC == after.NumGC || before.NumGC-after.NumGC > 4 {
			t.Errorf("%d collections ran in two rests' time under a light load", before.NumGC-after.NumGC)
		}
	})
}
