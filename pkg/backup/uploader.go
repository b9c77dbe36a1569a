package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/backup/s3"
	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/status"
)

// firstRetry is also the wait for the first upload, so that a wrong setting shows while its author is still there.
const firstRetry = 10 * time.Second

// uploaded is the last round that ended well.
type uploaded struct {
	URL     string    `json:"url"`
	Created time.Time `json:"created"`
	// AgeSeconds is the store's clock at that round.
	AgeSeconds float64 `json:"ageSeconds"`
	Copy       Copy    `json:"copy,omitzero"`
}

func lastUploaded(dir datadir.Dir) (u uploaded) {
	data, _ := os.ReadFile(dir.Uploaded())
	_ = json.Unmarshal(data, &u) // with no record, an upload is due
	return u
}

// uploader keeps a schedule of its own, so that no link holds up the backups on the device.
type uploader struct {
	log      *slog.Logger
	settings config.S3
	interval time.Duration
	// source takes storeLock while it reads the store.
	source    func() Source
	storeLock sync.Locker

	// running is held for a whole round.
	running sync.Mutex
	sending atomic.Int64

	mu       sync.Mutex
	last     uploaded
	failure  error
	unpruned error
}

func (u *uploader) url() string { return s3.URL(u.settings, RemoteDir(u.source().DataDir)) }

// age is that of the last good round. There is none after a restore, or a change of bucket.
func (u *uploader) age() (age time.Duration, known bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	age = u.source().Store.Age() - time.Duration(u.last.AgeSeconds*float64(time.Second))
	return age, u.last.URL == u.url() && age >= 0
}

func (u *uploader) run(ctx context.Context) error {
	period := min(u.interval, backupCheck)
	for pause := min(period, firstRetry); channel.Sleep(ctx, pause); {
		if age, known := u.age(); known && age < u.interval {
			pause = period
		} else if _, err := u.round(ctx, Scheduled, nil); err != nil {
			pause = min(period, 2*pause)
		}
	}
	return nil
}

func (u *uploader) round(ctx context.Context, kind Kind, progress Progress) (Entry, error) {
	u.running.Lock()
	defer u.running.Unlock()
	defer u.sending.Store(0)
	source := u.source()
	u.mu.Lock()
	retry := u.failure != nil
	u.mu.Unlock()
	e, err := source.Upload(ctx, Upload{
		S3: u.settings, Kind: kind, Retry: retry, Lock: u.storeLock, Progress: progress,
		OnSent: func(bytes int) { u.sending.Add(int64(bytes)) },
	})
	if ctx.Err() != nil {
		return e, ctx.Err()
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.unpruned = nil; errors.As(err, new(NotPrunedError)) {
		u.unpruned, err = err, nil
	}
	if err != nil && u.failure == nil {
		u.log.Warn("cannot send a backup to S3, and will keep trying", "err", err)
	}
	if u.failure = err; err != nil {
		return e, err
	}
	u.last = uploaded{URL: u.url(), Created: e.Created, AgeSeconds: e.AgeSeconds, Copy: e.Copy}
	if e.SentBytes > 0 {
		u.log.Info("sent a backup to S3", "url", e.Path, "bytes", e.SizeBytes, "sent", e.SentBytes)
	}
	_ = atomicfile.WriteJSON(source.DataDir.Uploaded(), u.last) // at worst, the next start looks at the bucket sooner
	return e, nil
}

func (u *uploader) serve(w http.ResponseWriter, r *http.Request) {
	Respond(w, func(_ io.Writer, progress Progress) (Entry, error) { return u.round(r.Context(), Manual, progress) })
}

// check only warns of an outage until a whole backup has been missed, as links come and go.
func (u *uploader) check(_ context.Context, r *status.Report) (problems []string) {
	age, known := u.age()
	uploads := &status.Uploads{URL: u.url(), SendingBytes: u.sending.Load()}
	u.mu.Lock()
	defer u.mu.Unlock()
	if r.Backups != nil {
		r.Backups.S3 = uploads
	}
	if u.last.URL == uploads.URL {
		uploads.Last = u.last.Created
		for _, warning := range u.last.Copy.Warnings() {
			r.Warnf("in S3, %s", warning)
		}
	}
	if u.unpruned != nil {
		r.Warnf("%v", u.unpruned)
	}
	cause := "the one under way is slow: check the link"
	if u.failure != nil {
		uploads.Error, cause = u.failure.Error(), u.failure.Error()
	}
	switch late := u.interval > 0 && age > 2*u.interval+staleGrace; {
	case !known && u.failure != nil:
		return []string{"no backup has reached S3: " + cause}
	case known && late && (u.failure != nil || uploads.SendingBytes > 0):
		return []string{fmt.Sprintf("no backup has reached S3 for %s: %s", age.Round(time.Second), cause)}
	case u.failure != nil:
		r.Warnf("the backup to S3 is delayed, and lite keeps trying: %s", cause)
	}
	return nil
}
