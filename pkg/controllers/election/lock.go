package election

import (
	"bytes"
	"context"
	"sync"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// watchedLock notes when the Lease changes. The times in it are by another host's clock.
type watchedLock struct {
	resourcelock.Interface
	// deposed, if set, is a holder that is known to have stopped.
	deposed string

	mu      sync.Mutex
	raw     []byte
	holder  string
	changed time.Time
	// named is the latest holder, and other the latest that was not this process.
	named, other string
}

func (l *watchedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		if record.HolderIdentity == l.deposed {
			record.HolderIdentity = ""
		}
		l.named = record.HolderIdentity
		if l.named != "" && l.named != l.Identity() {
			l.other = l.named
		}
		if l.raw != nil && !bytes.Equal(raw, l.raw) {
			l.holder, l.changed = record.HolderIdentity, time.Now()
		}
		l.raw = raw
	}
	return record, raw, err
}

func (l *watchedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.wrote(record, l.Interface.Create(ctx, record))
}

func (l *watchedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.wrote(record, l.Interface.Update(ctx, record))
}

func (l *watchedLock) wrote(record resourcelock.LeaderElectionRecord, err error) error {
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.raw, l.holder, l.named, l.changed = nil, record.HolderIdentity, record.HolderIdentity, time.Now()
	}
	return err
}

// untilWon writes the Lease once. An elector renews at once, and a renewal that was cut short could arrive late.
type untilWon struct {
	resourcelock.Interface
	won bool
}

func (l *untilWon) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	err := l.Interface.Create(ctx, record)
	l.won = err == nil
	return err
}

func (l *untilWon) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) (err error) {
	if !l.won {
		err = l.Interface.Update(ctx, record)
	}
	l.won = err == nil
	return err
}
