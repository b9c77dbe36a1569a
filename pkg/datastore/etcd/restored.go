package etcd

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/lite/lite/pkg/config"
)

const (
	// restoredKey is written when a server finds etcd restored. That tells the others.
	restoredKey = "/lite/restored"
	// leapMargin covers the revisions that a server had not recorded when it was killed.
	leapMargin = 5000
	// longestLeap takes some minutes.
	longestLeap = 1_000_000
)

// leap moves the revision past floor, and compacts. Only a write moves it, and by one.
func (s *Store) leap(ctx context.Context, floor int64) error {
	from := s.revision.Load()
	if from >= floor {
		return nil
	}
	target := floor + leapMargin
	if floor-from > longestLeap {
		return config.Errorf("datastore-endpoint: etcd has gone back from revision %d to %d: "+
			"restore it with `etcdutl snapshot restore --mark-compacted --bump-revision=%d`", floor, from, target-from)
	}
	var reached atomic.Int64
	for reached.Store(from); reached.Load() < target; {
		work, writing := errgroup.WithContext(ctx)
		work.SetLimit(128)
		for range min(target-reached.Load(), leapMargin) {
			work.Go(func() error {
				ctx, cancel := context.WithTimeout(writing, 5*askTimeout)
				defer cancel()
				put, err := s.client.Put(ctx, restoredKey, "")
				if err == nil && put.Header.Revision > reached.Load() {
					reached.Store(put.Header.Revision)
				}
				return err
			})
		}
		if err := work.Wait(); err != nil {
			return err
		}
		compacting, cancel := context.WithTimeout(ctx, 5*askTimeout)
		_, _ = s.client.Compact(compacting, reached.Load()) // another server may be ahead
		cancel()
	}
	return s.check(ctx)
}
