package server

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datastore/backup"
)

// backupCheck is how often the schedule is looked at, so also how soon a new
// cluster gets its first backup and a failed one is tried again.
const backupCheck = 5 * time.Minute

// backups takes one backup at a time, on schedule and on request.
type backups struct {
	log *slog.Logger
	cfg config.Datastore

	mu     sync.Mutex
	source backup.Source
}

// startBackups must run before anything writes to the store.
func (s *server) startBackups(ctx context.Context, source backup.Source) {
	// A device that cannot spare the room must still come up after an upgrade.
	if taken, err := source.Begin(ctx); err != nil && ctx.Err() == nil {
		s.log.Warn("going on without a backup", "err", err)
	} else if taken != nil {
		s.log.Info("backed up the data of another lite version", "version", taken.Version, "file", taken.Path)
	}
	b := &backups{log: s.log, cfg: s.cfg.Datastore, source: source}
	s.own.HandleFunc("POST "+backup.CreatePath, b.serveCreate)
	s.own.HandleFunc("POST "+backup.DownloadPath, b.serveDownload)
	if b.cfg.BackupInterval > 0 {
		s.parts.add("backups", partGrace).run(b.run)
	}
}

func (b *backups) run(ctx context.Context) error {
	ticker := time.NewTicker(min(b.cfg.BackupInterval, backupCheck))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		b.mu.Lock()
		taken, err := b.source.CreateIfDue(ctx, b.cfg.BackupInterval, b.cfg.BackupRetention)
		b.mu.Unlock()
		if ctx.Err() == nil {
			b.source.Store.NoteBackup(err)
		}
		if taken != nil {
			b.log.Info("took a scheduled backup", "file", taken.Path, "bytes", taken.SizeBytes)
		}
	}
}

func (b *backups) serveCreate(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	backup.Respond(w, func(_ io.Writer, progress backup.Progress) (backup.Entry, error) {
		return b.source.Create(r.Context(), backup.Manual, progress)
	})
}

func (b *backups) serveDownload(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	backup.Respond(w, func(archive io.Writer, progress backup.Progress) (backup.Entry, error) {
		buffered := bufio.NewWriterSize(archive, 128<<10)
		header, err := b.source.Export(r.Context(), buffered, string(b.source.DataDir), progress)
		return backup.Entry{Header: header}, errors.Join(err, buffered.Flush())
	})
}
