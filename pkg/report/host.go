package report

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/lite/lite/pkg/config"
)

const (
	commandTimeout = 15 * time.Second
	// longestOutput is in bytes. The end is kept.
	longestOutput = 2 << 20
)

func hostMembers(cfg config.Config) []member {
	journal := []string{"journalctl", "--no-pager", "--output=short-iso-precise", "--lines=3000"}
	return []member{
		{"log.txt", gather(command(append(journal, "--unit=lite", "--unit=lite-upgrade", "--user-unit=lite")...),
			file(cfg.DataDir.LastError()))},
		{"kernel.txt", gather(command(append(journal[:3:3], "--dmesg", "--lines=300")...))},
		{"host.txt", gather(
			file("/etc/os-release"), file("/proc/version"), file("/proc/uptime"), file("/proc/loadavg"), file("/proc/meminfo"),
			file("/proc/pressure/io"), file("/proc/pressure/memory"), command("df", "-lh"), command("containerd", "--version"),
			command("systemctl", "show", "lite", "--property=ActiveState,SubState,Result,NRestarts,MemoryCurrent,MemoryMax,User"),
		)},
		{"cgroups.txt", gather(
			file("/proc/cgroups"), file("/proc/self/cgroup"), file("/sys/fs/cgroup/cgroup.controllers"),
			file("/sys/fs/cgroup/cgroup.subtree_control"), command("grep", "cgroup", "/proc/mounts"),
		)},
		{"network.txt", gather(
			command("ip", "address"), command("ip", "route", "show", "table", "all"), command("ip", "rule"), file("/proc/net/dev"),
			file("/proc/net/route"), file("/proc/sys/net/ipv4/ip_forward"), file("/etc/resolv.conf"), command("nft", "list", "ruleset"),
		)},
	}
}

// fact is one thing to ask the host.
type fact struct {
	title string
	get   func(context.Context) ([]byte, error)
}

func file(path string) fact {
	return fact{path, func(context.Context) ([]byte, error) { return os.ReadFile(path) }}
}

func command(args ...string) fact {
	return fact{"$ " + strings.Join(args, " "), func(ctx context.Context) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, commandTimeout)
		defer cancel()
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.WaitDelay = time.Second
		return cmd.CombinedOutput()
	}}
}

func gather(facts ...fact) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		var text strings.Builder
		for _, f := range facts {
			output, err := f.get(ctx)
			if len(output) > longestOutput {
				// Half of a line could have half of a secret, which would not be recognised.
				_, output, _ = bytes.Cut(output[len(output)-longestOutput:], []byte("\n"))
			}
			fmt.Fprintf(&text, "== %s\n%s", f.title, output)
			if errors.Is(err, os.ErrNotExist) {
				text.WriteString("(absent)\n")
			} else if err != nil {
				fmt.Fprintf(&text, "(%v)\n", err)
			}
		}
		return text.String(), nil
	}
}
