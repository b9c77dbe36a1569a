package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/version"
)

// backupCheck is how often the schedule is looked at, so also how soon a new
// cluster gets its first backup and a failed one is tried again.
const backupCheck = 5 * time.Minute

// firstCheck takes the place of that once after a start, for a cluster that is older than the interval.
const firstCheck = 30 * time.Second

// staleGrace is how much longer than an interval a round may be in coming.
const staleGrace = 30 * time.Second

// backups takes one backup at a time, on schedule and on request.
type backups struct {
	log *slog.Logger
	cfg config.Datastore

	mu     sync.Mutex
	source backup.Source
	// owed is set until the data of another lite version has been backed up.
	owed atomic.Pointer[backup.OwedError]
	// looked is when the schedule was last seen through.
	looked atomic.Pointer[time.Time]
}

// beginBackups must run before anything changes the data directory's cluster.
func (s *server) beginBackups(ctx context.Context) error {
	s.backups = &backups{log: s.log, cfg: s.cfg.Datastore, source: backup.Source{DataDir: s.cfg.DataDir, Setup: backup.Setup{
		Version: version.Lite(), Kubernetes: version.Kubernetes, BackupDir: s.cfg.Datastore.BackupDir, ManifestsDirs: s.cfg.ManifestsDirs,
	}}}
	err := s.backups.noteUpgrade(s.backups.source.Begin(ctx, s.cfg.DataDir))
	// With nothing to migrate, a device that cannot take the backup must still come up.
	if owed := s.backups.owed.Load(); owed != nil && ctx.Err() == nil {
		s.log.Error("starting with no migration, and trying the backup again", "err", owed)
		return nil
	}
	return err
}

func (b *backups) noteUpgrade(taken *backup.Entry, err error) error {
	owed, _ := errors.AsType[*backup.OwedError](err)
	if b.owed.Store(owed); taken != nil {
		b.log.Info("backed up the data of another lite version", "version", taken.Version, "file", taken.Path)
	}
	return err
}

func (s *server) startBackups() {
	b := s.backups
	b.source.Store = s.sqlite
	s.own.HandleFunc("POST "+backup.CreatePath, b.serveCreate)
	s.own.HandleFunc("POST "+backup.DownloadPath, b.serveDownload)
	if b.owed.Load() != nil {
		s.parts.add("the upgrade's backup", partGrace).run(b.settle)
	}
	if b.cfg.BackupInterval > 0 {
		b.looked.Store(new(time.Now()))
		s.parts.add("backups", partGrace).run(b.run)
	}
}

func (b *backups) settle(ctx context.Context) error {
	for pause := time.Second; b.owed.Load() != nil; pause = min(2*pause, backupCheck) {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		b.mu.Lock()
		_ = b.noteUpgrade(b.source.Settle(ctx)) // status tells of one that is still owed
		b.mu.Unlock()
	}
	return nil
}

func (b *backups) run(ctx context.Context) error {
	period := min(b.cfg.BackupInterval, backupCheck)
	pause := period
	// A device that is never on for long would otherwise never get a backup.
	if b.source.Store.Age() > b.cfg.BackupInterval {
		pause = min(period, firstCheck)
	}
	for ; ; pause = period {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		b.mu.Lock()
		taken, err := b.source.CreateIfDue(ctx, b.cfg.BackupInterval, b.cfg.BackupRetention)
		b.mu.Unlock()
		if b.looked.Store(new(time.Now())); ctx.Err() == nil {
			b.source.Store.NoteBackup(err)
		}
		if taken != nil {
			b.log.Info("took a scheduled backup", "file", taken.Path, "bytes", taken.SizeBytes)
		}
	}
}

// problems are those that no failed round tells of.
func (b *backups) problems() (problems []string) {
	if owed := b.owed.Load(); owed != nil {
		problems = append(problems, owed.Error()+": lite keeps trying")
	}
	if looked := b.looked.Load(); looked != nil && time.Since(*looked) > b.cfg.BackupInterval+staleGrace {
		problems = append(problems, fmt.Sprintf("the newest backup is stale, as no scheduled one has finished for %s: check the disk of %s",
			time.Since(*looked).Round(time.Second), b.source.Dir(b.source.DataDir)))
	}
	return problems
}

func (b *backups) serveCreate(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	backup.Respond(w, func(_ io.Writer, progress backup.Progress) (backup.Entry, error) {
		if r.URL.RawQuery == backup.UpgradeQuery {
			return b.source.CreateForUpgrade(r.Context(), progress)
		}
		return b.source.Create(r.Context(), backup.Manual, progress)
	})
}

func (b *backups) serveDownload(w http.ResponseWriter, r *http.Request) {
	backup.Respond(w, func(archive io.Writer, progress backup.Progress) (backup.Entry, error) {
		// The lock is not held while the caller reads, which it may never do.
		b.mu.Lock()
		capture, err := b.source.Capture(r.Context(), "", progress)
		if b.mu.Unlock(); err != nil {
			return backup.Entry{}, err
		}
		buffered := bufio.NewWriterSize(archive, 128<<10)
		err = capture.Write(r.Context(), buffered, progress)
		return backup.Entry{Header: capture.Header}, errors.Join(err, buffered.Flush())
	})
}
