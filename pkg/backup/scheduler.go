package backup

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datastore/sqlite"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/status"
	"github.com/lite/lite/pkg/version"
)

// backupCheck is how often the schedule is looked at, so also how soon a new
// cluster gets its first backup and a failed one is tried again.
const backupCheck = 5 * time.Minute

// firstCheck takes the place of that once after a start, for a cluster that is older than the interval.
const firstCheck = 30 * time.Second

// staleGrace is how much longer than an interval a round may be in coming.
const staleGrace = 30 * time.Second

// Scheduler takes one backup at a time, on schedule and on request.
type Scheduler struct {
	log *slog.Logger
	cfg config.Datastore

	mu     sync.Mutex
	source Source
	// owed is set until the data of another lite version has been backed up.
	owed atomic.Pointer[OwedError]
	// looked is when the schedule was last seen through.
	looked atomic.Pointer[time.Time]
}

// NewScheduler takes the backup before an upgrade, so it must come before anything changes the data directory's cluster.
func NewScheduler(ctx context.Context, cfg config.Config, log *slog.Logger) (*Scheduler, error) {
	b := &Scheduler{log: log, cfg: cfg.Datastore, source: Source{DataDir: cfg.DataDir, Setup: Setup{
		Version: version.Lite(), Kubernetes: version.Kubernetes, BackupDir: cfg.Datastore.BackupDir, ManifestsDirs: cfg.ManifestsDirs,
	}}}
	err := b.noteUpgrade(b.source.Begin(ctx, cfg.DataDir))
	// With nothing to migrate, a device that cannot take the backup must still come up.
	if owed := b.owed.Load(); owed != nil && ctx.Err() == nil {
		log.Error("starting with no migration, and trying the backup again", "err", owed)
		return b, nil
	}
	return b, err
}

// Open opens the store to back up. If the settings allow, a backup replaces one that is damaged.
func (b *Scheduler) Open(ctx context.Context, options sqlite.Options) (store *sqlite.Store, err error) {
	b.source.Store, err = b.source.Open(ctx, b.source.DataDir, options, b.cfg.AutoRestore)
	return b.source.Store, err
}

func (b *Scheduler) noteUpgrade(taken *Entry, err error) error {
	owed, _ := errors.AsType[*OwedError](err)
	b.owed.Store(owed)
	if taken != nil {
		b.log.Info("backed up the data of another lite version", "version", taken.Version, "file", taken.Path)
	}
	return err
}

// Start comes after Open.
func (b *Scheduler) Start(m *lifecycle.Manager) {
	m.Routes.HandleFunc("POST "+CreatePath, b.serveCreate)
	m.Routes.HandleFunc("POST "+DownloadPath, b.serveDownload)
	m.AddCheck(b.check)
	if b.owed.Load() != nil {
		m.Go("the upgrade's backup", b.settle)
	}
	if b.cfg.BackupInterval > 0 {
		b.looked.Store(new(time.Now()))
		m.Go("backups", b.run)
	}
}

func (b *Scheduler) settle(ctx context.Context) error {
	backoff := wait.Backoff{Duration: time.Second, Factor: 2, Steps: math.MaxInt, Cap: backupCheck}
	return backoff.DelayFunc().Until(ctx, false, true, func(ctx context.Context) (bool, error) {
		b.mu.Lock()
		_ = b.noteUpgrade(b.source.Settle(ctx)) // status tells of one that is still owed
		b.mu.Unlock()
		return b.owed.Load() == nil, nil
	})
}

func (b *Scheduler) run(ctx context.Context) error {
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
		b.looked.Store(new(time.Now()))
		if ctx.Err() == nil {
			b.source.Store.NoteBackup(err)
		}
		if taken != nil {
			b.log.Info("took a scheduled backup", "file", taken.Path, "bytes", taken.SizeBytes)
		}
	}
}

// check has the problems that no failed round tells of.
func (b *Scheduler) check(context.Context, *status.Report) (problems []string) {
	if owed := b.owed.Load(); owed != nil {
		problems = append(problems, owed.Error()+": lite keeps trying")
	}
	if looked := b.looked.Load(); looked != nil && time.Since(*looked) > b.cfg.BackupInterval+staleGrace {
		problems = append(problems, fmt.Sprintf("the newest backup is stale, as no scheduled one has finished for %s: check the disk of %s",
			time.Since(*looked).Round(time.Second), b.source.Dir(b.source.DataDir)))
	}
	return problems
}

func (b *Scheduler) serveCreate(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	Respond(w, func(_ io.Writer, progress Progress) (Entry, error) {
		if r.URL.RawQuery == UpgradeQuery {
			return b.source.CreateForUpgrade(r.Context(), progress)
		}
		return b.source.Create(r.Context(), Manual, progress)
	})
}

func (b *Scheduler) serveDownload(w http.ResponseWriter, r *http.Request) {
	Respond(w, func(archive io.Writer, progress Progress) (Entry, error) {
		// The lock is not held while the caller reads, which it may never do.
		b.mu.Lock()
		capture, err := b.source.Capture(r.Context(), "", progress)
		b.mu.Unlock()
		if err != nil {
			return Entry{}, err
		}
		buffered := bufio.NewWriterSize(archive, 128<<10)
		err = capture.Write(r.Context(), buffered, progress)
		return Entry{Header: capture.Header}, errors.Join(err, buffered.Flush())
	})
}
