package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"
)

// briskDisk is the most that a small synced write takes on a disk that is not to blame.
const briskDisk = time.Second

// watchdog feeds systemd's for as long as a restart would not help.
type watchdog struct {
	log    *slog.Logger
	period time.Duration // systemd's
	feed   func()

	api, datastore func(context.Context) error
	disk           func() error

	probing chan error // a probe of the disk that has not returned yet
}

func (w *watchdog) run(ctx context.Context) error {
	ticker := time.NewTicker(w.period / 5)
	defer ticker.Stop()
	for {
		if err := w.check(ctx); err == nil {
			w.feed()
		} else if ctx.Err() == nil {
			w.log.Error("lite hangs, and systemd restarts it if that lasts", "err", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

func (w *watchdog) check(ctx context.Context) error {
	ask := func(part func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, w.period/5)
		defer cancel()
		return part(ctx)
	}
	if err := ask(w.api); err != nil {
		return fmt.Errorf("the server does not answer: %w", err)
	}
	if w.datastore == nil || ask(w.datastore) == nil {
		return nil
	}
	if w.diskIsBrisk() {
		return errors.New("the datastore does not answer, though its disk does")
	}
	w.log.Warn("the disk is slow or failing, and writes wait for it: check the storage")
	return nil
}

func (w *watchdog) diskIsBrisk() bool {
	// A probe cannot be cancelled, so there is only ever one. One that was late says nothing of now.
	if w.probing != nil {
		select {
		case <-w.probing: //nolint:errcheck // its verdict is out of date
		default:
			return false
		}
	}
	probing := make(chan error, 1)
	go func() { probing <- w.disk() }()
	select {
	case err := <-probing:
		w.probing = nil
		return err == nil
	case <-time.After(min(briskDisk, w.period/5)):
		w.probing = probing
		return false
	}
}

// probeDisk writes and syncs a file, and removes it.
func probeDisk(dir string) error {
	path := filepath.Join(dir, ".probe.tmp")
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write([]byte{0})
	return errors.Join(err, f.Sync(), f.Close(), os.Remove(path))
}
