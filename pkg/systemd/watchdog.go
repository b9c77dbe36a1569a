package systemd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"
)

// fastWrite is the most that a small synced write takes on a disk that is not to blame.
const fastWrite = time.Second

// Watchdog feeds systemd's for as long as a restart would not help.
type Watchdog struct {
	Log    *slog.Logger
	Period time.Duration // systemd's
	Feed   func()
	// API must answer. So must Datastore, if it is set, unless its Disk is to blame.
	API, Datastore func(context.Context) error
	Disk           *DiskProbe
}

// DiskProbe tells a disk that is slow from one that is not.
type DiskProbe struct {
	write   func() error
	probing chan error // a write that has not returned yet
}

// NewDiskProbe returns one for the disk of a directory.
func NewDiskProbe(dir string) *DiskProbe {
	return &DiskProbe{write: func() error { return probeDisk(dir) }}
}

// Run works until ctx ends.
func (w *Watchdog) Run(ctx context.Context) error {
	ticker := time.NewTicker(w.Period / 5)
	defer ticker.Stop()
	for {
		if err := w.check(ctx); err == nil {
			w.Feed()
		} else if ctx.Err() == nil {
			w.Log.Error("lite hangs, and systemd restarts it if that lasts", "err", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

func (w *Watchdog) check(ctx context.Context) error {
	ask := func(probe func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, w.Period/5)
		defer cancel()
		return probe(ctx)
	}
	if err := ask(w.API); err != nil {
		return fmt.Errorf("the server does not answer: %w", err)
	}
	if w.Datastore == nil || ask(w.Datastore) == nil {
		return nil
	}
	if w.Disk.IsFast(w.Period / 5) {
		return errors.New("the datastore does not answer, though its disk does")
	}
	w.Log.Warn("the disk is slow or failing, and writes wait for it: check the storage")
	return nil
}

// IsFast reports whether a write ends within a second, and within the timeout.
func (p *DiskProbe) IsFast(timeout time.Duration) bool {
	// A probe cannot be cancelled, so there is only ever one. One that was late says nothing of now.
	if p.probing != nil {
		select {
		case <-p.probing: //nolint:errcheck // its verdict is out of date
		default:
			return false
		}
	}
	probing := make(chan error, 1)
	go func() { probing <- p.write() }()
	select {
	case err := <-probing:
		p.probing = nil
		return err == nil
	case <-time.After(min(fastWrite, timeout)):
		p.probing = probing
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
