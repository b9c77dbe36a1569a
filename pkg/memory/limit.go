package memory

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Available returns the most memory that this process can have: the machine's,
// or the lowest limit of its cgroup and those above it. root is the file
// system's root. The result is 0 where Linux's files are missing.
// It is not automemlimit, which overlooks memory.high: under systemd's MemoryHigh, lite would be throttled.
func Available(root fs.FS) (bytes int64) {
	lower := func(text string, unit int64) {
		// A cgroup without a limit says "max", or in version 1 a huge number.
		if n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); err == nil && n > 0 && (bytes == 0 || n*unit < bytes) {
			bytes = n * unit
		}
	}
	read := func(name string) string {
		data, _ := fs.ReadFile(root, name) // a missing file sets no limit
		return string(data)
	}
	for line := range strings.Lines(read("proc/meminfo")) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[0] == "MemTotal:" {
			lower(fields[1], 1024)
		}
	}
	for line := range strings.Lines(read("proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		mount, files := "sys/fs/cgroup", []string{"memory.max", "memory.high"}
		if slices.Contains(strings.Split(fields[1], ","), "memory") {
			mount, files = "sys/fs/cgroup/memory", []string{"memory.limit_in_bytes"}
		} else if fields[1] != "" {
			continue
		}
		// In a container the mount's root is the container's own group, so the walk ends there.
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			for _, file := range files {
				lower(read(path.Join(mount, group, file)), 1)
			}
			if group == "/" {
				break
			}
		}
	}
	return bytes
}

// Spare returns what a child process could take now without the machine's running out, or 0 if that is unknown.
func Spare(root fs.FS) int64 {
	text, _ := fs.ReadFile(root, "proc/meminfo")
	_, rest, _ := strings.Cut(string(text), "MemAvailable:")
	var kibibytes int64
	_, _ = fmt.Sscan(rest, &kibibytes) // then it is unknown
	return min(kibibytes*1024, Available(root))
}
