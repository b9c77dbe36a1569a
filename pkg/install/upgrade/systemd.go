package upgrade

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/install"
	"github.com/lite/lite/pkg/probe"
	"github.com/lite/lite/pkg/status"
	"github.com/lite/lite/pkg/systemd"
)

// retryAfter leaves the site running for most of the time while a guard cannot get on.
const retryAfter = 5 * time.Minute

// Guard is the process of install.GuardUnit.
func Guard(ctx context.Context, l install.Layout, log *slog.Logger) error {
	s, work := &managed{Layout: l, notifier: systemd.Take()}, workDir(l.UpgradeDir())
	p, found, err := work.load()
	if err == nil && found {
		s.dir = p.DataDir
		err = (&guard{plan: p, work: work, program: l.Program(), service: s, log: log}).run(ctx)
	}
	if s.release(); err == nil {
		return errors.Join(l.RemoveGuardUnit(), hostfs.Remove(work.guard()))
	}
	if isStuck(ctx, s, err) {
		log.Error("the upgrade cannot go on, and is tried again", "in", retryAfter, "err", err)
		_, _ = l.Systemctl("start", "--no-block", install.Unit) // it has its own log
		channel.Sleep(ctx, retryAfter)
	}
	return err
}

// managed is the service under systemd.
type managed struct {
	install.Layout
	notifier systemd.Notifier
	dir      datadir.Dir
}

func (m *managed) release() { m.notifier.Ready("seeing an upgrade through") }

func (m *managed) stop() error {
	_, err := m.Systemctl("stop", install.Unit)
	return err
}

func (m *managed) start() error {
	if _, err := m.Systemctl("daemon-reload"); err != nil {
		return err
	}
	_, err := m.Systemctl("restart", install.Unit)
	return err
}

func (m *managed) install(ctx context.Context) error {
	args := []string{"install"}
	if m.User {
		args = append(args, "--user")
	}
	_ = m.dir.AsOwner(func() error { return hostfs.Remove(m.dir.LastError()) }) // or an old cause would pass for the new one's
	cmd := exec.CommandContext(ctx, m.Program(), args...)
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	_, _ = os.Stderr.Write(output) // to the journal
	if err == nil {
		return nil
	}
	var cause []byte
	_ = m.dir.AsOwner(func() (err error) {
		cause, err = os.ReadFile(m.dir.LastError())
		return err
	})
	if _, failure := m.state(); failure != "" {
		err = errors.New(failure)
	} else if _, last, found := strings.Cut(string(output), "lite: "); found && len(cause) == 0 {
		cause = []byte(last)
	}
	if len(cause) > 0 {
		return errors.New(brief(cause))
	}
	return err
}

func brief(text []byte) string {
	const longest = 300
	line := strings.Join(strings.Fields(string(text)), " ")
	return strings.ToValidUTF8(line[:min(len(line), longest)], "")
}

func (m *managed) state() (running bool, failure string) {
	text, _ := m.Systemctl("show", "--property=SubState,Result,NRestarts", install.Unit) // with no answer, it is asked again
	properties := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		properties[name] = value
	}
	// A start by hand, as in install, sets the count back to 0.
	switch state, restarts := properties["SubState"], properties["NRestarts"]; {
	case state == "failed" || strings.HasPrefix(state, "auto-restart"):
		return false, fmt.Sprintf("systemd gives the result %s", properties["Result"])
	case restarts != "0" && restarts != "":
		return false, "systemd has had to restart it"
	default:
		return state == "running", ""
	}
}

func (m *managed) shuttingDown() bool { return systemd.ShuttingDown() }

func (m *managed) status(ctx context.Context) status.Report {
	report, err := probe.Get(ctx, m.dir)
	if err != nil {
		report.Problems = []string{err.Error()}
	}
	return report
}
