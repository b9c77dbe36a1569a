package bootstrap

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore"
)

// The revision is recorded once it has moved this far, or at all in this time.
const (
	recordAfter = 1000
	recordEvery = 5 * time.Minute
)

// recorded keeps the highest revision that clients have seen in the data
// directory, by which the next start knows a store that has been restored.
type recorded struct {
	datastore.Store
	dir datadir.Dir
	log *slog.Logger

	mu sync.Mutex
}

// recordedRevision is 0 if none is known.
func recordedRevision(dir datadir.Dir) int64 {
	text, _ := os.ReadFile(dir.SharedRevision())
	revision, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return revision
}

func (r *recorded) record(revision int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if revision <= recordedRevision(r.dir) {
		return
	}
	if err := atomicfile.Write(r.dir.SharedRevision(), []byte(strconv.FormatInt(revision, 10)+"\n"), 0o600); err != nil {
		r.log.Warn("cannot record the datastore's revision, so a restore of it may go unnoticed", "err", err)
	}
}

func (r *recorded) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var last int64
	var at time.Time
	go wait.UntilWithContext(ctx, func(context.Context) {
		if now := r.Stats().Revision; now-last >= recordAfter || time.Since(at) >= recordEvery {
			r.record(now)
			last, at = now, time.Now()
		}
	}, time.Second)
	err := r.Store.Run(ctx)
	if back, ok := errors.AsType[datastore.RollbackError](err); ok {
		r.record(back.Floor)
	}
	return err
}

func (r *recorded) Close() error {
	revision := r.Stats().Revision
	// etcd's is some seconds old.
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	client := r.NewClient()
	if read, err := client.KV.Get(ctx, recordKey, clientv3.WithKeysOnly()); err == nil {
		revision = max(revision, read.Header.Revision)
	}
	_ = client.Close()
	r.record(revision)
	return r.Store.Close()
}
