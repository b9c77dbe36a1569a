// Package box gives a test a machine of its own on which a node may run: root,
// in new network, mount, PID, host name and cgroup namespaces.
package box

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/sys/mountinfo"

	"github.com/lite/lite/pkg/datadir"
	h "github.com/lite/lite/test/harness"
)

// Data is the data directory inside.
const Data datadir.Dir = "/var/lib/lite"

const insideVar = "IN_TEST_BOX"

//go:embed boot.sh
var boot string

// Enter runs the calling test again inside a new box, and reports true in that
// run. Boxes that are given the same disk are boots of one machine.
func Enter(t testing.TB, disk string) bool {
	t.Helper()
	if os.Getenv(insideVar) != "" {
		h.ReportOutcome(t)
		return true
	}
	h.RequireRoot(t, "containerd", "runc", "nft", "ip", "unshare", "nsenter", "pgrep", "busybox")
	var pattern []string
	for part := range strings.SplitSeq(t.Name(), "/") {
		pattern = append(pattern, "^"+regexp.QuoteMeta(part)+"$")
	}
	args := slices.DeleteFunc(slices.Clone(os.Args[1:]), func(arg string) bool { return strings.HasPrefix(arg, "-test.testlogfile") })
	if _, benchmark := t.(*testing.B); benchmark {
		args = append(args, "-test.bench="+strings.Join(pattern, "/"))
	} else {
		args = append(args, "-test.run="+strings.Join(pattern, "/"))
	}
	cmd := bootCommand(newCgroups(t), disk, append([]string{h.Must(os.Executable())}, args...))
	cmd.Env = append(os.Environ(), insideVar+"=1", "LITE_BINARY="+h.Binary(t))
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	h.RunAgain(t, cmd, "in its box")
	return false
}

// bootCommand runs a program on a new machine.
func bootCommand(cgroups []string, disk string, program []string) *exec.Cmd {
	cmd := exec.Command("sh", slices.Concat(
		[]string{
			"-ec", joinScript(cgroups), "sh", "unshare", "--net", "--mount", "--uts", "--ipc",
			"--cgroup", "--pid", "--mount-proc", "--kill-child",
		},
		[]string{"sh", "-c", boot, "boot", disk}, program)...)
	// Everything inside ends with unshare.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// joinScript runs its arguments in cgroups. One of v2 that has been booted in takes processes only below itself.
func joinScript(cgroups []string) string {
	return fmt.Sprintf(`for c in %s; do if [ -d $c/init ]; then c=$c/init; fi; echo 0 >$c/cgroup.procs; done; exec "$@"`,
		strings.Join(cgroups, " "))
}

// newCgroups makes the cgroups that the box sees as its roots.
func newCgroups(t testing.TB) (cgroups []string) {
	for _, m := range h.Must(mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup"))) {
		cgroup := h.NewCgroup(t, m.Mountpoint)
		// A new cpuset has no processors, and takes no process until it has.
		for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
			if text, err := os.ReadFile(filepath.Join(m.Mountpoint, name)); err == nil {
				h.WriteFile(t, filepath.Join(cgroup, name), string(text))
			}
		}
		cgroups = append(cgroups, cgroup)
	}
	if cgroups == nil {
		return []string{h.NewCgroup(t, h.UnifiedCgroups())}
	}
	return cgroups
}

// Start starts a server with the local node, and waits until it is ready.
func Start(t testing.TB, flags ...string) *h.Server {
	t.Helper()
	mustBeInside(t)
	return h.StartIn(t, Data, append([]string{"--node=local", "--https-listen-port=6443"}, flags...)...)
}

// Try runs a shell script in the box, up to its first failure.
func Try(t testing.TB, script string) h.Result {
	t.Helper()
	mustBeInside(t)
	return h.Run(t, exec.Command("sh", "-ec", script))
}

// Sh runs a script that has to succeed and print each phrase, and returns its output.
func Sh(t testing.TB, script string, phrases ...string) string {
	t.Helper()
	return strings.TrimSpace(Try(t, script).Expect(t, 0, phrases...).Stdout)
}

// Await waits until a script succeeds, and returns its output.
func Await(t testing.TB, script string) (output string) {
	t.Helper()
	h.Eventually(t, script, func() error {
		r := Try(t, script)
		output = strings.TrimSpace(r.Stdout)
		if r.Code != 0 {
			return fmt.Errorf("%v", r)
		}
		return nil
	})
	return output
}

func mustBeInside(t testing.TB) {
	t.Helper()
	if os.Getenv(insideVar) == "" {
		t.Fatal("call Enter first: this would change the real machine")
	}
}
