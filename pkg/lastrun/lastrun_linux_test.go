package lastrun

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/datadir"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWasItOutOfMemory(t *testing.T) {
	const (
		// As cgroup v2's memory.events and v1's memory.oom_control have it. The server began at two kills.
		noKill   = "oom 9\noom_kill 2\noom_group_kill 7\n"
		killOnV2 = "oom 9\noom_kill 3\noom_group_kill 0\n"
		killOnV1 = "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n"
	)
	for name, c := range map[string]struct {
		cgroup, result, status       string
		rebooted, machineKill, ended bool
		want                         string
	}{
		"a kill in its cgroup v2":             {cgroup: killOnV2, want: "was killed"},
		"a kill in its cgroup v1":             {cgroup: killOnV1, want: "was killed"},
		"a kill in another cgroup":            {cgroup: noKill, machineKill: true},
		"a kill somewhere, and no cgroup":     {machineKill: true, want: "was probably killed"},
		"counts from another boot":            {cgroup: killOnV2, rebooted: true},
		"an orderly stop":                     {cgroup: killOnV2, ended: true},
		"systemd saw the kill":                {result: "oom-kill", want: "was killed"},
		"systemd saw only SIGKILL":            {cgroup: killOnV1, result: "signal", status: "KILL", want: "was killed"},
		"kill -9 by a person":                 {cgroup: noKill, result: "signal", status: "KILL"},
		"the watchdog, after a child's death": {cgroup: killOnV2, result: "watchdog", status: "ABRT"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := datadir.Dir(t.TempDir())
			r := record{Boot: bootID(), Counter: dir.Join("counter"), CgroupKills: 2, MachineKills: 1 << 60, MemoryBytes: 192 << 20}
			if c.rebooted {
				r.Boot = "another"
			}
			if c.machineKill {
				r.MachineKills = kills(machineCounter) - 1
			}
			must(t, errors.Join(atomicfile.WriteJSON(dir.Running(), r), os.WriteFile(r.Counter, []byte(c.cgroup), 0o600)))
			if c.ended {
				End(dir)
			}
			if c.result != "" {
				// systemd then removes the cgroup, and runs this again after a start that fails early.
				must(t, errors.Join(Conclude(dir, c.result, c.status), os.Remove(r.Counter), Conclude(dir, "exit-code", "2")))
			}
			got := OutOfMemory(dir)
			if c.want == "" && got != "" || c.want != "" && (!strings.Contains(got, c.want) || !strings.Contains(got, "192 MiB")) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestARefusalIsKeptOnlyInADataDirectory(t *testing.T) {
	dir := datadir.Dir(t.TempDir())
	Refused(dir, errors.New("bad port"))
	if entries, _ := os.ReadDir(string(dir)); len(entries) > 0 {
		t.Errorf("%v was written to a directory that no server has used", entries)
	}
	must(t, os.WriteFile(dir.Join(datadir.FormatName), []byte("1\n"), 0o600))
	Refused(dir, errors.New("bad port"))
	if got, err := os.ReadFile(dir.LastError()); string(got) != "bad port\n" {
		t.Errorf("got %q (%v), want the cause", got, err)
	}
}
