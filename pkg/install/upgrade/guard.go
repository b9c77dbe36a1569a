package upgrade

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/datastore/sqlite"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/lastrun"
	"github.com/lite/lite/pkg/status"
)

// mostStarts ends the trial of a binary that takes the whole machine down.
const mostStarts = 4

// mostLogged keeps the list of dropped writes to one entry of the journal.
const mostLogged = 200

// watchEvery is well under the pause that systemd makes before a restart.
var watchEvery = time.Second

// vital are the parts without which a lite that calls itself ready runs nothing.
var vital = []string{"api", "controllers", "scheduler", "runtime", "node"}

// service is what a guard needs of systemd.
type service interface {
	// release lets a start of the service that waits for the guard go ahead.
	release()
	stop() error
	// install has the binary in place write its own units and start. start is for the previous one, whose units are back.
	install(context.Context) error
	start() error
	// state has a cause if the service has failed since install.
	state() (running bool, failure string)
	shuttingDown() bool
	status(context.Context) status.Report
}

type guard struct {
	plan
	work    workDir
	program string
	service service
	log     *slog.Logger
}

// isStuck tells a failure from a guard that was only asked to stop.
func isStuck(ctx context.Context, s service, err error) bool {
	return err != nil && ctx.Err() == nil && !s.shuttingDown()
}

// run returns nil once the plan has ended.
func (g *guard) run(ctx context.Context) error {
	err := g.advance(ctx)
	if !g.ended() && isStuck(ctx, g.service, err) {
		reason := err.Error()
		if g.Stage == undoing {
			reason = fmt.Sprintf("it is being undone, as %s, but that fails: %v", g.Reason, err)
		}
		g.note(status.UpgradeStuck, reason)
	}
	return err
}

func (g *guard) advance(ctx context.Context) error {
	if g.Stage == prepared {
		g.log.Info("upgrading", "from", g.From.Version, "to", g.To.Version)
		if err := g.backUp(ctx); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			g.Reason, g.Backup, g.Stamps = fmt.Sprintf("the data could not be backed up: %v", err), "", nil
			return g.undo(ctx)
		}
		g.Stage = starting
	}
	if g.Stage == starting || g.Stage == watching {
		err := g.try(ctx)
		if ctx.Err() != nil || err != nil && g.service.shuttingDown() {
			return errors.Join(ctx.Err(), err)
		} else if err == nil {
			return g.end(done, status.UpgradeDone, "")
		}
		g.Reason = err.Error()
	}
	if g.ended() {
		return nil
	}
	return g.undo(ctx)
}

// backUp comes after the stop, so that no acknowledged write falls between the two.
func (g *guard) backUp(ctx context.Context) error {
	if err := g.service.stop(); err != nil {
		return err
	}
	step()
	return g.withData(func() (err error) {
		if g.Stamps, err = readAll(backup.StampFiles(g.DataDir)...); err != nil || !sqlite.Exists(backup.StoreOptions(g.DataDir)) {
			return err
		}
		setup := backup.LastSetup(g.DataDir)
		store, err := setup.OpenReadOnly(ctx, g.DataDir)
		if err != nil {
			return err
		}
		taken, err := backup.Source{DataDir: g.DataDir, Store: store, Setup: setup}.CreateForUpgrade(ctx, nil)
		g.Backup = taken.Path
		step()
		return errors.Join(err, store.Close())
	})
}

func (g *guard) withData(work func() error) error {
	return g.DataDir.AsOwner(func() error {
		lock, err := g.DataDir.Lock()
		if err != nil {
			return err
		}
		defer func() { _ = lock.Unlock() }()
		if _, err := backup.Resume(g.DataDir); err != nil {
			return err
		}
		return work()
	})
}

// try's error says how the new binary has failed.
func (g *guard) try(ctx context.Context) error {
	if g.Starts++; g.Starts > mostStarts {
		return fmt.Errorf("its trial was cut short %d times, as if it took the machine down", mostStarts)
	}
	g.Stage = starting
	if err := g.work.save(g.plan); err != nil {
		return err
	}
	if err := place(g.work.next(), g.program); err != nil {
		return err
	}
	g.note(status.UpgradeOnTrial, "")
	g.service.release()
	limited, cancel := context.WithTimeout(ctx, g.Timeout)
	defer cancel()
	if err := g.service.install(limited); limited.Err() != nil {
		return fmt.Errorf("it was not ready within %v", g.Timeout)
	} else if err != nil {
		return fmt.Errorf("it did not start: %w", err)
	}
	step()
	g.Stage = watching
	if err := g.work.save(g.plan); err != nil {
		return err
	}
	return g.watch(ctx)
}

// watch counts only the time for which the service runs, as a person may stop it.
func (g *guard) watch(ctx context.Context) error {
	for ran := time.Duration(0); channel.Sleep(ctx, watchEvery); {
		running, failure := g.service.state()
		if failure != "" {
			return fmt.Errorf("it ended after %v: %s", ran.Round(time.Second), failure)
		} else if !running {
			continue
		}
		if ran += watchEvery; ran < g.Trial {
			continue
		}
		// A part gets as long again to come right, as it may only be slow.
		if err := g.unwell(ctx); err == nil || ran >= 2*g.Trial {
			return err
		}
	}
	return ctx.Err()
}

func (g *guard) unwell(ctx context.Context) error {
	report := g.service.status(ctx)
	if !report.Up() {
		return fmt.Errorf("it does not answer: %s", strings.Join(report.Problems, "; "))
	}
	for _, part := range report.Parts {
		if len(part.Problems) > 0 && slices.Contains(vital, part.Name) && slices.Contains(g.Healthy, part.Name) {
			return fmt.Errorf("its part %s, which was well before, is not: %s", part.Name, part.Problems[0])
		}
	}
	return nil
}

// undo goes on past what it cannot do, since the previous binary is the best hope in any case.
func (g *guard) undo(ctx context.Context) error {
	g.log.Error("going back", "to", g.From.Version, "because", g.Reason)
	g.Stage = undoing
	if err := g.work.save(g.plan); err != nil {
		g.log.Error("cannot record that", "err", err)
	}
	if err := g.service.stop(); err != nil {
		return err
	}
	step()
	// The binary comes first. If it cannot go back, the site runs on between the tries, and each would drop its writes.
	if err := place(g.work.previous(), g.program); err != nil {
		return err
	}
	if err := g.rewind(ctx); ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		g.Lost = fmt.Sprintf("the data stays as lite %s left it, as it could not be put back: %v", g.To.Version, err)
	}
	if err := writeAll(g.Units, 0o644); err != nil {
		g.log.Error("cannot put the units back", "err", err)
	}
	if err := g.end(undone, status.UpgradeUndone, g.outcome()); err != nil {
		return err
	}
	g.service.release()
	if err := g.service.start(); err != nil {
		g.log.Error("the previous lite has not started either", "err", err)
		g.Down = true
		_ = g.work.save(g.plan) // the log has it too
	}
	return nil
}

func (g *guard) rewind(ctx context.Context) error {
	// These come first, as the directory's format may be one that this binary refuses.
	if err := g.DataDir.AsOwner(func() error { return writeAll(g.Stamps, 0o600) }); err != nil || g.Backup == "" {
		return err
	}
	if changes, err := backup.Changes(ctx, g.Backup, g.DataDir); g.Lost == "" && err == nil && len(changes) > 0 {
		g.log.Warn("dropping writes", "first", strings.Join(changes[:min(len(changes), mostLogged)], ", "), "of", len(changes))
		g.Lost = "going back dropped changes to " + english.Plural(len(changes), "object", "")
		_ = g.work.save(g.plan) // it is saved again at the end
	}
	defer step()
	return g.withData(func() error { return backup.Rewind(ctx, g.Backup, g.DataDir) })
}

func (g *guard) end(last stage, state status.UpgradeState, reason string) error {
	g.note(state, reason)
	g.Stage = last
	if err := g.work.save(g.plan); err != nil {
		return err
	}
	return hostfs.Remove(g.work.next())
}

func (g *guard) note(state status.UpgradeState, reason string) {
	now := time.Now().UTC().Truncate(time.Second)
	note := status.Upgrade{State: state, From: g.From.Version, To: g.To.Version, Time: now, Reason: reason}
	if err := g.DataDir.AsOwner(func() error { return lastrun.NoteUpgrade(g.DataDir, note) }); err != nil {
		g.log.Warn("cannot tell `lite status`", "err", err)
	}
	step()
}

func (p plan) outcome() string {
	if p.Lost == "" {
		return p.Reason
	}
	return p.Reason + "; " + p.Lost
}
