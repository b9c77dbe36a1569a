package install

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lite/lite/pkg/datadir"
)

// output runs a program. If that fails, the error is what it printed.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if message := strings.TrimSpace(stderr.String()); err != nil && message != "" {
		return "", fmt.Errorf("%s: %s", cmd.Args[0], message)
	} else if err != nil {
		return "", fmt.Errorf("%s: %w", cmd.Args[0], err)
	}
	return strings.TrimSpace(string(out)), nil
}

// Systemctl asks the service's manager.
func (l Layout) Systemctl(args ...string) (string, error) {
	if l.User {
		args = append([]string{"--user"}, args...)
	}
	return output(exec.Command("systemctl", args...))
}

// Property is one of the service's.
func (l Layout) Property(name string) (string, error) {
	return l.Systemctl("show", "--property="+name, "--value", unitName)
}

// checkHolder refuses a data directory in which a server other than the service runs.
func (l Layout) checkHolder(dir datadir.Dir) error {
	pid, held, err := dir.Holder()
	if err != nil || !held {
		return err
	}
	if main, err := l.Property("MainPID"); err != nil || pid != 0 && main == strconv.Itoa(pid) {
		return err
	}
	holder := "in a container"
	if pid != 0 {
		holder = fmt.Sprint("process ", pid)
	}
	return fmt.Errorf("data directory %s is %w (%s): stop it first", dir, datadir.ErrLocked, holder)
}

// restart returns once the service is ready, or has failed to get there.
func (l Layout) restart() error {
	since := time.Now()
	// One job, which systemd finishes even if the caller's SSH connection drops.
	_, err := l.Systemctl("restart", unitName)
	if err == nil {
		return nil
	}
	why := l.logSince(since)
	if why == "" {
		why = err.Error()
	}
	return fmt.Errorf("the service is installed, but did not start:\n  %s\nmend that and run `%s` again; `%s -u lite` has the whole log",
		strings.ReplaceAll(why, "\n", "\n  "), l.command("lite install"), l.command("journalctl"))
}

// logSince is empty if the journal is closed to this user.
func (l Layout) logSince(since time.Time) string {
	unit := "--user-unit="
	if !l.User {
		unit = "--unit="
		_ = exec.Command("journalctl", "--sync").Run() // at worst, the last lines are missing
	}
	// With --since, some versions take --lines from the start.
	log, _ := output(exec.Command("journalctl", unit+unitName, "--quiet", "--output=cat",
		fmt.Sprintf("--since=@%d.%06d", since.Unix(), since.Nanosecond()/1000)))
	return endOfLog(log)
}

// aboutLeftovers is what systemd says of each pod's process, at every start and stop of a node.
var aboutLeftovers = regexp.MustCompile(
	`: Found left-over process \d+ |: Unit process \d+ .* remains running after unit stopped|^This usually indicates unclean termination`)

// endOfLog returns the last lines, but none of those, which would push out the cause.
func endOfLog(log string) string {
	lines := slices.DeleteFunc(strings.Split(log, "\n"), aboutLeftovers.MatchString)
	return strings.Join(lines[max(0, len(lines)-15):], "\n")
}
