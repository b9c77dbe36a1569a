// Package lastrun tells whether a server was killed for lack of memory. Such a
// process leaves no last words, so it notes the kernel's counts of these kills
// when it starts, for whoever comes after it to compare.
package lastrun

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/memory"
)

const machineCounter = "/proc/vmstat"

type record struct {
	// Boot is the one in which the counts hold.
	Boot string `json:"boot"`
	// Counter is the file of the server's cgroup, if it has one.
	Counter      string `json:"counter,omitempty"`
	CgroupKills  int64  `json:"cgroupKills"`
	MachineKills int64  `json:"machineKills"`
	MemoryBytes  int64  `json:"memoryBytes"`
	// Verdict is set by Conclude.
	Verdict verdict `json:"verdict,omitempty"`
}

type verdict string

const (
	certain  verdict = "out-of-memory"
	probable verdict = "probably-out-of-memory"
	other    verdict = "other"
)

// Begin records this process, which holds the directory's lock. It is not synced, as a reboot resets the counts.
func Begin(dir datadir.Dir) error {
	r := record{Boot: bootID(), Counter: cgroupCounter(), MachineKills: kills(machineCounter), MemoryBytes: memory.Available(os.DirFS("/"))}
	r.CgroupKills = kills(r.Counter)
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return os.WriteFile(dir.Running(), data, 0o600)
}

// End is for a server that stops by itself.
func End(dir datadir.Dir) { _ = os.Truncate(dir.Running(), 0) }

// Conclude keeps the verdict while the evidence lasts: systemd removes a service's
// cgroup once that has stopped. result and status are its SERVICE_RESULT and EXIT_STATUS.
func Conclude(dir datadir.Dir, result, status string) error {
	r, found := read(dir)
	if !found || r.Verdict != "" {
		return nil
	}
	switch {
	case result == "oom-kill":
		r.Verdict = certain
	case result == "signal" && status == "KILL":
		r.Verdict = r.judge()
	default:
		r.Verdict = other
	}
	return atomicfile.WriteJSON(dir.Running(), r)
}

// OutOfMemory says so, with a remedy, if that is how the last server ended. Otherwise it is empty.
func OutOfMemory(dir datadir.Dir) string {
	r, found := read(dir)
	if found && r.Verdict == "" {
		r.Verdict = r.judge()
	}
	how := map[verdict]string{certain: "was killed", probable: "was probably killed"}[r.Verdict]
	if how == "" {
		return ""
	}
	return fmt.Sprintf("the last server %s for lack of memory, of which it could have %s: "+
		"raise its limit (MemoryMax in `systemctl edit lite`), give the pods memory limits, or run less; "+
		"`journalctl -k` has the kernel's account",
		how, humanize.IBytes(uint64(r.MemoryBytes)))
}

func (r record) judge() verdict {
	switch inCgroup := kills(r.Counter); {
	case r.Boot != bootID():
		return other
	case inCgroup > r.CgroupKills:
		return certain
	case inCgroup < 0 && kills(machineCounter) > r.MachineKills:
		// With no cgroup to ask, the victim may have been another process.
		return probable
	}
	return other
}

func read(dir datadir.Dir) (r record, found bool) {
	data, err := os.ReadFile(dir.Running())
	return r, err == nil && json.Unmarshal(data, &r) == nil
}

func bootID() string {
	text, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // only Linux has it, or the counts
	return strings.TrimSpace(string(text))
}

// kills is -1 if the file does not say.
func kills(file string) int64 {
	text, _ := os.ReadFile(file)
	for line := range strings.Lines(string(text)) {
		if count, ok := strings.CutPrefix(line, "oom_kill "); ok {
			if n, err := strconv.ParseInt(strings.TrimSpace(count), 10, 64); err == nil {
				return n
			}
		}
	}
	return -1
}

func cgroupCounter() (file string) {
	text, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(text)) {
		switch fields := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(fields) != 3:
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			return path.Join("/sys/fs/cgroup/memory", fields[2], "memory.oom_control")
		case fields[1] == "":
			file = path.Join("/sys/fs/cgroup", fields[2], "memory.events")
		}
	}
	return file
}
