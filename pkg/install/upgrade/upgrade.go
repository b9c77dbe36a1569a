package upgrade

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datastore/sqlite"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/install"
	"github.com/lite/lite/pkg/probe"
	"github.com/lite/lite/pkg/status"
)

const (
	self        = "/proc/self/exe"
	followEvery = 200 * time.Millisecond
	// spare is the room that an upgrade leaves.
	spare = 64 << 20
)

// Request is what `lite upgrade` was given.
type Request struct {
	// Source is a file or a URL. Empty means the running binary.
	Source, SHA256 string
	Timeout, Trial time.Duration
	// FromPackage means that a package manager has put the new binary in place, and its script the old one in the work directory.
	FromPackage bool
}

// Command is the side of an upgrade that a person sees.
type Command struct {
	install.Layout
	Say func(format string, args ...any)
}

func (c Command) work() workDir { return workDir(c.UpgradeDir()) }

// begin takes the work directory, until the file is closed.
func (c Command) begin() (cfg config.Config, last plan, lock *os.File, err error) {
	if cfg, err = c.Installed(); err != nil {
		return cfg, last, nil, err
	}
	if err := atomicfile.MkdirAll(string(c.work()), 0o755); err != nil {
		return cfg, last, nil, err
	}
	if lock, err = os.Open(string(c.work())); err != nil {
		return cfg, last, nil, err
	}
	last, found, err := c.work().load()
	if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil || c.Guarding() {
		err = errors.New("another upgrade is under way: wait for it, or follow it with `journalctl -fu lite-upgrade`")
	} else if err == nil && found && !last.ended() {
		err = fmt.Errorf("the upgrade to %s was stopped halfway: finish it with `systemctl start lite-upgrade`", last.To.Version)
	}
	if err != nil {
		_ = lock.Close()
	}
	return cfg, last, lock, err
}

// Upgrade changes nothing of the service until every check has passed.
func (c Command) Upgrade(ctx context.Context, r Request) error {
	cfg, last, lock, err := c.begin()
	if err != nil && r.FromPackage && last.Stage == watching {
		// The package's binary would otherwise run at the next restart, with no check and no guard.
		return errors.Join(fmt.Errorf("%w, and then install the package again", err), place(c.work().file("replaced"), c.Program()))
	} else if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	work, current := c.work(), c.Program()
	if r.FromPackage {
		current = work.file("replaced")
		defer func() { _ = os.Remove(current) }()
		// From here on, a failure or a power cut leaves the version that works.
		if err := errors.Join(place(c.Program(), work.next()), place(current, c.Program())); err != nil {
			return err
		}
	} else if c.Program() != c.Binary {
		return errors.New("lite came from a package: install the new package, which upgrades under the same guard")
	} else if err := c.fetch(ctx, r, cfg); err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	p := plan{Stage: prepared, DataDir: cfg.DataDir, Timeout: r.Timeout, Trial: r.Trial}
	if sameContent(work.next(), current) {
		c.Say("that is the lite which is installed")
		if r.FromPackage {
			_, _ = c.Systemctl("try-restart", install.Unit) // for the package's unit; a failure is in the journal
		}
		return os.Remove(work.next())
	}
	if err := c.check(ctx, &p, cfg, current); err != nil {
		return errors.Join(fmt.Errorf("nothing was changed: %w", err), os.Remove(work.next()))
	}
	if err := errors.Join(hostfs.Remove(work.planFile()), place(current, work.previous())); err != nil {
		return err
	}
	if err := c.hand(p); err != nil {
		return err
	}
	c.Say("upgrading lite %s to %s, which goes on if this command is interrupted", p.From.Version, p.To.Version)
	return c.follow(ctx, r.FromPackage)
}

func (c Command) fetch(ctx context.Context, r Request, cfg config.Config) (err error) {
	installed, err := os.Stat(c.Program())
	if err != nil {
		return err
	}
	// That is the new binary, and the archive that it comes in.
	if err := needRoom(string(c.work()), installed.Size()*3/2); err != nil {
		return err
	}
	from, checksum := source{path: self}, ""
	if r.Source != "" {
		from = parseSource(r.Source)
		if checksum, err = from.checksum(ctx, r.SHA256, cfg.UpgradeKey); err != nil {
			return err
		}
	}
	return from.fetch(ctx, checksum, c.work().next())
}

func needRoom(dir string, bytes int64) error {
	disk, err := hostfs.SpaceOf(dir)
	if err == nil && disk.Total > 0 && disk.Free < bytes+spare {
		return fmt.Errorf("%s has %d MiB free, and the upgrade needs %d MiB there: make room", dir, disk.Free>>20, (bytes+spare)>>20)
	}
	return nil
}

// sameContent is false if either cannot be read. It takes no checksum, which a small processor is slow at.
func sameContent(a, b string) bool {
	first, _ := os.Open(a)
	second, _ := os.Open(b)
	defer func() { _, _ = first.Close(), second.Close() }()
	one, other := make([]byte, 1<<20), make([]byte, 1<<20)
	for !sameFile(a, b) {
		n, end := io.ReadFull(first, one)
		m, _ := io.ReadFull(second, other)
		if equal := bytes.Equal(one[:n], other[:m]); !equal || end != nil {
			return equal && (end == io.EOF || end == io.ErrUnexpectedEOF)
		}
	}
	return true
}

// check also fills in the plan.
func (c Command) check(ctx context.Context, p *plan, cfg config.Config, current string) (err error) {
	next := c.work().next()
	if err := checkArchitecture(next, current); err != nil {
		return err
	}
	if p.To, err = releaseOf(ctx, next); err != nil {
		return fmt.Errorf("the new binary does not run here: %w", err)
	}
	if p.From, err = releaseOf(ctx, current); err != nil {
		return fmt.Errorf("the installed binary does not run, so there is nothing to go back to: %w: use the new one's `lite install`", err)
	}
	if err := checkStep(p.From, p.To); err != nil {
		return err
	}
	if err := c.validate(ctx, next, cfg); err != nil {
		return fmt.Errorf("lite %s refuses the configuration: %w", p.To.Version, err)
	}
	// That is no refusal, as a release may ask for one of its own settings before the upgrade.
	if err := c.validate(ctx, current, cfg); err != nil {
		c.Say("warning: if the upgrade is undone, lite %s will not start, as it refuses the configuration: %v", p.From.Version, err)
	}
	// The backup takes the database's size twice at first, and going back takes it once more.
	size, _ := sqlite.StatsAtRest(backup.StoreOptions(cfg.DataDir))
	if err := needRoom(string(cfg.DataDir), 3*(size.SizeBytes+size.WALBytes)); err != nil {
		return err
	}
	report, err := probe.Get(ctx, cfg.DataDir)
	if err != nil {
		return err
	}
	for _, part := range report.Parts {
		if part.State == status.Ready {
			p.Healthy = append(p.Healthy, part.Name)
		}
	}
	p.Units, err = readAll(c.UnitFiles()...)
	return err
}

// validate asks a binary whether it would start with the service's configuration.
func (c Command) validate(ctx context.Context, program string, cfg config.Config) error {
	_, err := ask(ctx, program, "config", "validate", "--config", c.Config, "--data-dir", string(cfg.DataDir))
	return err
}

// hand gives a plan to a guard, which is this very binary.
func (c Command) hand(p plan) error {
	work := c.work()
	// Only a file that no other user can write is linked.
	var err error
	candidates := []string{work.previous(), work.next(), c.Program()}
	if i := slices.IndexFunc(candidates, func(file string) bool { return sameContent(self, file) }); i >= 0 {
		err = place(candidates[i], work.guard())
	} else {
		err = copyProgram(self, work.guard())
	}
	if err := errors.Join(err, c.WriteGuardUnit(work.guard())); err != nil {
		return err
	}
	if _, err := c.Systemctl("enable", "--force", install.GuardUnit); err != nil {
		return err
	}
	unix.Sync() // systemd does not sync the link that it has made
	if err := work.save(p); err != nil {
		return err
	}
	_, err = c.Systemctl("start", "--no-block", install.GuardUnit)
	return err
}

// follow reports on the guard's work.
func (c Command) follow(ctx context.Context, untilReady bool) error {
	for told := stage(""); channel.Sleep(ctx, followEvery); {
		guarding := c.Guarding()
		p, _, err := c.work().load()
		if err != nil {
			return err
		}
		switch news := p.Stage != told; {
		case p.Stage == watching && news:
			if c.Say("lite %s is ready, and on trial for %v", p.To.Version, p.Trial); untilReady {
				return nil
			}
		case p.Stage == undoing && news:
			c.Say("going back to lite %s", p.From.Version)
		case guarding:
		case p.Stage == done:
			c.Say("upgraded to lite %s; `lite upgrade --rollback` goes back to %s", p.To.Version, p.From.Version)
			return nil
		case p.Stage == undone && p.Down:
			return fmt.Errorf("lite %s is back but has not started, and `lite status` says why; it is back as %s",
				p.From.Version, p.outcome())
		case p.Stage == undone && p.Reason == byHand:
			c.Say("went back to lite %s", strings.TrimSuffix(p.From.Version+"; "+p.Lost, "; "))
			return nil
		case p.Stage == undone:
			return fmt.Errorf("the upgrade to %s was undone, and lite %s is back, as %s", p.To.Version, p.From.Version, p.outcome())
		case c.guardHasFailed():
			return errors.New("the upgrade was stopped halfway: see `journalctl -u lite-upgrade`, " +
				"and go on with `systemctl start lite-upgrade`")
		}
		told = p.Stage
	}
	return errors.New("no longer following the upgrade, which goes on: `lite status` tells how it ends")
}

// guardHasFailed tells a guard that has ended from one whose start is still queued.
func (c Command) guardHasFailed() bool {
	job, _ := c.Systemctl("show", "--property=Job", "--value", install.GuardUnit) // with no answer, Guarding decides
	p, _, _ := c.work().load()
	return job == "" && !c.Guarding() && !p.ended()
}
