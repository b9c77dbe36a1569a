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
)

// backupCheck is how often the schedule is looked at, so also how soon a new
// cluster gets its first backup and a failed one is tried again.
const backupCheck = 5 * time.Minute

// firstCheck takes the place of that once after a start, for a cluster that is older than the interval.
const firstCheck = 30 * time.Second

// staleGrace is how much longer than an interval a round may be in coming.
const staleGrace = 30 * time.Second

// nodePatience allows for the start of a slow device.
const nodePatience = 3 * time.Minute

// ErrNoS3 answers a request for S3 where that is not set up.
var ErrNoS3 = errors.New("the server has no S3 to send backups to: give it etcd-s3-bucket and backup-recipient")

// Scheduler takes one backup at a time, on schedule and on request.
type Scheduler struct {
	log *slog.Logger
	cfg config.Config

	mu     sync.Mutex
	source Source
	node   atomic.Pointer[Node]
	// failure is that of the last round, and copy is that of the last backup.
	failure atomic.Pointer[error]
	copy    atomic.Pointer[Copy]
	// owed is set until the data of another lite version has been backed up.
	owed atomic.Pointer[OwedError]
	// looked is when the schedule was last seen through.
	looked atomic.Pointer[time.Time]
}

// NewScheduler takes the backup before an upgrade, so it must come before anything changes the data directory's cluster.
func NewScheduler(ctx context.Context, cfg config.Config, log *slog.Logger) (*Scheduler, error) {
	b := &Scheduler{log: log, cfg: cfg, source: Source{DataDir: cfg.DataDir, Setup: SetupOf(cfg)}}
	if cfg.Datastore.Shared() {
		return b, b.source.adopt(cfg.DataDir)
	}
	err := b.noteUpgrade(b.source.Begin(ctx, cfg.DataDir))
	// With nothing to migrate, a device that cannot take the backup must still come up.
	if owed := b.owed.Load(); owed != nil && ctx.Err() == nil {
		log.Error("starting with no migration, and trying the backup again", "err", owed)
		return b, nil
	}
	return b, err
}

// Open opens the store to back up. If the settings allow, a backup replaces one that is damaged.
func (b *Scheduler) Open(ctx context.Context, options sqlite.Options) (*sqlite.Store, error) {
	return b.source.Open(ctx, b.source.DataDir, options, b.cfg.Datastore.AutoRestore)
}

// SetNode may be called at any time.
func (b *Scheduler) SetNode(node Node) { b.node.Store(&node) }

func (b *Scheduler) current() Source {
	source := b.source
	if node := b.node.Load(); node != nil {
		source.Node = *node
	}
	return source
}

// awaitNode keeps the first backup after a start from passing over the annotations. A node that does not come up only delays it.
func (b *Scheduler) awaitNode(ctx context.Context, volumes bool) {
	if !volumes || b.cfg.Node != config.NodeLocal {
		return
	}
	_ = wait.PollUntilContextTimeout(ctx, time.Second, nodePatience, true, func(ctx context.Context) (bool, error) {
		node := b.node.Load()
		return node != nil && (*node).Ready(ctx), nil
	})
}

func (b *Scheduler) noteUpgrade(taken *Entry, err error) error {
	owed, _ := errors.AsType[*OwedError](err)
	b.owed.Store(owed)
	if taken != nil {
		b.log.Info("backed up the data of another lite version", "version", taken.Version, "file", taken.Path)
	}
	return err
}

// Start takes the store that Open returned, or a Shared one.
func (b *Scheduler) Start(m *lifecycle.Manager, store Store) {
	b.source.Store = store
	m.Routes.HandleFunc("POST "+CreatePath, b.serveCreate)
	m.Routes.HandleFunc("POST "+DownloadPath, b.serveDownload)
	m.AddCheck(b.check)
	if b.owed.Load() != nil {
		m.Go("the upgrade's backup", b.settle)
	}
	if b.cfg.Datastore.BackupInterval > 0 {
		b.looked.Store(new(time.Now()))
		m.Go("backups", b.run)
	}
	if !b.cfg.Backup.S3.Enabled {
		m.Routes.HandleFunc("POST "+UploadPath, func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, ErrNoS3.Error(), http.StatusConflict)
		})
		return
	}
	u := &uploader{
		log: b.log, settings: b.cfg.Backup.S3, interval: b.cfg.Datastore.BackupInterval, source: b.current, storeLock: &b.mu,
		last: lastUploaded(b.source.DataDir),
	}
	m.Routes.HandleFunc("POST "+UploadPath, u.serve)
	m.AddCheck(u.check)
	if u.interval > 0 {
		m.Go("backups to S3", func(ctx context.Context) error {
			b.awaitNode(ctx, u.settings.Volumes)
			return u.run(ctx)
		})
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
	period := min(b.cfg.Datastore.BackupInterval, backupCheck)
	pause := period
	// A device that is never on for long would otherwise never get a backup.
	if b.source.Store.Age() > b.cfg.Datastore.BackupInterval {
		pause = min(period, firstCheck)
	}
	b.awaitNode(ctx, b.cfg.Backup.Volumes)
	b.looked.Store(new(time.Now()))
	for ; ; pause = period {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		b.mu.Lock()
		taken, err := b.current().CreateIfDue(ctx,
			b.cfg.Datastore.BackupInterval, b.cfg.Datastore.BackupRetention, contentOf(b.cfg.Backup.Volumes))
		b.mu.Unlock()
		b.looked.Store(new(time.Now()))
		if before := b.failure.Swap(&err); err != nil && ctx.Err() == nil && (before == nil || *before == nil) {
			b.log.Error("cannot take a scheduled backup, and will keep trying", "err", err)
		}
		if taken != nil {
			b.copy.Store(&taken.Copy)
			b.log.Info("took a scheduled backup", "file", taken.Path, "bytes", taken.SizeBytes)
		}
	}
}

func contentOf(volumes bool) Content {
	if volumes {
		return WithVolumes
	}
	return ClusterOnly
}

func (b *Scheduler) check(_ context.Context, r *status.Report) (problems []string) {
	if failure := b.failure.Load(); failure != nil && *failure != nil {
		problems = append(problems, fmt.Sprintf("taking a scheduled backup: %v", *failure))
	}
	if last := b.copy.Load(); last != nil {
		r.Warnings = append(r.Warnings, last.Warnings()...)
	}
	if owed := b.owed.Load(); owed != nil {
		problems = append(problems, owed.Error()+": lite keeps trying")
	}
	if looked := b.looked.Load(); looked != nil && time.Since(*looked) > b.cfg.Datastore.BackupInterval+staleGrace {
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
		return b.current().Create(r.Context(), Manual, contentOf(r.URL.RawQuery == VolumesQuery), progress)
	})
}

func (b *Scheduler) serveDownload(w http.ResponseWriter, r *http.Request) {
	Respond(w, func(archive io.Writer, progress Progress) (Entry, error) {
		// The lock is not held while the caller reads, which it may never do.
		b.mu.Lock()
		capture, err := b.current().Capture(r.Context(), "", contentOf(r.URL.RawQuery == VolumesQuery), progress)
		b.mu.Unlock()
		if err != nil {
			return Entry{}, err
		}
		buffered := bufio.NewWriterSize(archive, 128<<10)
		err = capture.Write(r.Context(), buffered, progress)
		return capture.Entry(), errors.Join(err, buffered.Flush())
	})
}
