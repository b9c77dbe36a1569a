//go:build linux

package host

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/kubernetes/pkg/util/kernel"

	"github.com/lite/lite/pkg/config"
)

// longestDataDir leaves room for the kubelet's sockets, whose paths end at 107 bytes.
const longestDataDir = 60

// Check lists everything that keeps this host from running pods. It changes nothing.
func Check(cfg config.Config) error {
	var lacks []string
	if os.Geteuid() != 0 {
		lacks = append(lacks, "root: use sudo or, for the service, run `sudo lite install --node=local`")
	} else {
		lacks = lackingDirs()
	}
	lacks = slices.Concat(lacks, lackingPrograms(need{"nft", "nftables"}, need{"mount", "mount"}, need{"umount", "mount"}),
		lackingCgroups())
	if cfg.Local.RuntimeEndpoint == "" && !cfg.Runs(config.FeatureWasm) {
		lacks = append(lacks, LackingForContainers()...)
	}
	if running, err := kernel.GetVersion(); err == nil && (cfg.Runs(config.FeatureProxy) || cfg.Runs(config.FeatureWasm)) &&
		running.LessThan(version.MajorMinor(5, 13)) {
		lacks = append(lacks, fmt.Sprintf("Linux 5.13 or later, not %s: upgrade the kernel", running))
	}
	if _, err := os.Stat("/dev/kmsg"); err != nil {
		lacks = append(lacks, "/dev/kmsg, from which the kubelet learns of OOM kills: in a container, pass that device in")
	}
	if dir := string(cfg.DataDir); len(dir) > longestDataDir || strings.ContainsAny(dir, ",:\\") {
		lacks = append(lacks, fmt.Sprintf(
			`a data directory of at most %d bytes and without , : or \, for its sockets and mounts: pass another --data-dir`,
			longestDataDir))
	}
	if len(lacks) == 0 {
		return nil
	}
	return fmt.Errorf("--node=local needs:\n  - %s", strings.Join(lacks, "\n  - "))
}

// lackingDirs checks those that upstream's programs use whatever they are told.
func lackingDirs() (lacks []string) {
	for _, dir := range []string{"/var/lib/kubelet", "/var/lib/cni", "/var/log/pods", "/var/log/containers", "/run/containerd"} {
		err := unix.Access(dir, unix.W_OK)
		for above := dir; err == unix.ENOENT; err = unix.Access(above, unix.W_OK) {
			above = filepath.Dir(above)
		}
		if err != nil {
			lacks = append(lacks, fmt.Sprintf("to write in %s (%v): mount a tmpfs there", dir, err))
		}
	}
	return lacks
}

// LackingForContainers lists what keeps lite from running a containerd of its own. WebAssembly needs none of it.
func LackingForContainers() []string {
	lacks := lackingPrograms(need{"containerd", "containerd"}, need{"containerd-shim-runc-v2", "containerd"},
		need{"ctr", "containerd"}, need{"runc", "runc"})
	if _, err := os.Stat("/etc/hosts"); err != nil {
		lacks = append(lacks, "/etc/hosts, which containerd copies for each pod: run `echo 127.0.0.1 localhost >/etc/hosts`")
	}
	return lacks
}

type need struct{ program, from string }

func lackingPrograms(needs ...need) []string {
	var programs, packages []string
	for _, n := range needs {
		if _, err := exec.LookPath(n.program); err != nil {
			programs, packages = append(programs, n.program), append(packages, n.from)
		}
	}
	if programs == nil {
		return nil
	}
	return []string{
		fmt.Sprintf("%s on the PATH: run `%s %s`", strings.Join(programs, ", "), installer(), strings.Join(slices.Compact(packages), " ")),
	}
}

func installer() string {
	for _, command := range []string{"dnf install", "apk add", "zypper install", "pacman -S"} {
		if _, err := exec.LookPath(strings.Fields(command)[0]); err == nil {
			return command
		}
	}
	return "apt install"
}

func lackingCgroups() []string {
	var stat unix.Statfs_t
	if unix.Statfs("/sys/fs/cgroup", &stat) != nil {
		return []string{"cgroups: run `mount -t cgroup2 none /sys/fs/cgroup`"}
	}
	needed := []string{"cpu", "cpuset", "memory", "pids"}
	if cgroups.IsCgroup2UnifiedMode() {
		text, _ := os.ReadFile("/sys/fs/cgroup/cgroup.controllers") // then all are lacking
		needed = slices.DeleteFunc(needed, func(name string) bool { return slices.Contains(strings.Fields(string(text)), name) })
	} else {
		needed = slices.DeleteFunc(append(needed, "cpuacct"), func(name string) bool {
			_, err := cgroups.FindCgroupMountpoint("", name)
			return err == nil
		})
	}
	if len(needed) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("the cgroup controllers %s: add cgroup_enable=%s to the kernel's command line (on a Raspberry Pi, "+
		"/boot/firmware/cmdline.txt), and reboot",
		strings.Join(needed, ", "), strings.Join(needed, " cgroup_enable="))}
}

// UsesSystemd reports whether systemd manages the cgroups, so that those of pods must be made through it.
func UsesSystemd() bool {
	_, err := os.Stat("/run/systemd/system")
	return err == nil
}

// MayLowerOOMScore reports whether this process may shield itself and others from the OOM killer.
func MayLowerOOMScore() bool {
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	return unix.Capget(&header, &sets[0]) == nil && sets[0].Effective&(1<<unix.CAP_SYS_RESOURCE) != 0
}
