package upgrade

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/datadir"
)

const byHand = "`lite upgrade --rollback` was run"

// Rollback goes back to the binary that the last upgrade replaced. Unless keepData is set, the objects go back too.
// It first tells agree which writes that loses.
func (c Command) Rollback(ctx context.Context, keepData bool, agree func(to string, lost []string) error) error {
	cfg, p, lock, err := c.begin()
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	installed, _ := releaseOf(ctx, c.Program())
	if p.Stage != done || installed != p.To && installed != (release{}) || cfg.DataDir != p.DataDir {
		return errors.New("there is nothing to go back to, as this lite did not come by `lite upgrade`: " +
			"use the earlier binary's `lite install`, and `lite restore` if it needs its data")
	}
	if _, err := releaseOf(ctx, c.work().previous()); err != nil {
		return fmt.Errorf("nothing was changed, as the previous binary does not run: %w: put that of lite %s at %s",
			err, p.From.Version, c.work().previous())
	}
	if err := c.validate(ctx, c.work().previous(), cfg); err != nil {
		return fmt.Errorf("nothing was changed, as lite %s refuses the configuration: %w: take out what it does not know",
			p.From.Version, err)
	}
	var lost []string
	switch {
	case keepData:
		format := p.DataDir.Join(datadir.FormatName)
		if now, _ := os.ReadFile(format); !bytes.Equal(now, p.Stamps[format]) || !p.sameKubernetesMinor() {
			return fmt.Errorf("lite %s cannot read what %s has stored: leave out --keep-data", p.From.Version, p.To.Version)
		}
		p.Backup, p.Stamps = "", nil
	case p.Backup != "":
		if lost, err = backup.Changes(ctx, p.Backup, p.DataDir); err != nil {
			return fmt.Errorf("nothing was changed: %w: with --keep-data, only the binary goes back", err)
		}
	}
	if err := agree(p.From.Version, lost); err != nil {
		return err
	}
	// The settings may have changed since, and the units with them. Any lite runs under a later one's.
	p.Stage, p.Reason, p.Units = undoing, byHand, nil
	if err := c.hand(p); err != nil {
		return err
	}
	return c.follow(ctx, false)
}
