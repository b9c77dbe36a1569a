package sqlite

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/k3s-io/kine/pkg/server"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lite/lite/pkg/datastore/etcdapi"
)

// Every write here is under /keys/, so a watch must see each revision in turn,
// and a progress notice must name exactly the last one that it saw.
func TestEventsComeOnceInOrderAndProgressNeverOvertakes(t *testing.T) {
	const writers, writes, watchers = 10, 10_000, 6
	b := open(t, Options{Sync: SyncOff, progressInterval: 3 * time.Millisecond})
	shared := b.NewClient()
	defer func() { _ = shared.Close() }()
	inParallel(t, writers+watchers, func(id int) error {
		if id < writers {
			for i := range writes / writers {
				if _, err := tryPut(t.Context(), b, numbered(i%50), []byte("value")); err != nil {
					return err
				}
				if i%20 == 0 {
					if err := shared.RequestProgress(t.Context()); err != nil {
						return err
					}
				}
			}
			return nil
		}
		// Watches keep ending and resuming, on a stream that others use.
		notices := 0
		for seen, rng := int64(1), random(id); seen <= writes || notices == 0; {
			ctx, cancel := context.WithCancel(t.Context())
			responses := shared.Watch(ctx, "/keys/", clientv3.WithPrefix(), clientv3.WithRev(seen+1), clientv3.WithProgressNotify())
			for n := 1 + rng.IntN(200); n > 0 && (seen <= writes || notices == 0); n-- {
				r := <-responses
				if r.IsProgressNotify() {
					notices++
				}
				for _, e := range r.Events {
					seen++
					if e.Kv.ModRevision != seen {
						cancel()
						return fmt.Errorf("got revision %d, want %d", e.Kv.ModRevision, seen)
					}
				}
				if r.Err() != nil || r.Header.Revision != seen {
					cancel()
					return fmt.Errorf("told of revision %d after event %d, error %v", r.Header.GetRevision(), seen, r.Err())
				}
			}
			cancel()
		}
		return nil
	})
}

func TestSlowWatchMissesNothingAndHoldsNoOneUp(t *testing.T) {
	const writes = 3 * etcdapi.QueueBytes / (128 << 10)
	b := open(t, Options{Sync: SyncOff})
	watch := b.Watch(t.Context(), 0)
	fill(t, b, writes, make([]byte, 128<<10), func(i int) string { return numbered(i % 2) })
	for seen := int64(1); seen <= writes; {
		for _, e := range (<-watch.Eventc).Events {
			seen++
			if e.KV.ModRevision != seen || e.Create != (seen < 4) ||
				!e.Create && (e.PrevKV.ModRevision != seen-2 || len(e.PrevKV.Value) != 128<<10) {
				t.Fatalf("event %d is %v", seen, e)
			}
		}
	}

	// Once compaction has passed it, it is told so.
	fill(t, b, writes, make([]byte, 128<<10), func(i int) string { return numbered(i % 2) })
	must(t, b.compact(t.Context(), b.Revision()))
	for range watch.Eventc {
	}
	if err := <-watch.Errorc; !errors.Is(err, server.ErrCompacted) {
		t.Errorf("got %v", err)
	}
}

func TestWatchFromCompactedRevision(t *testing.T) {
	b := open(t, Options{})
	fill(t, b, 10, []byte("value"), numbered)
	must(t, b.compact(t.Context(), 5))
	c := b.NewClient()
	defer func() { _ = c.Close() }()
	if r := <-c.Watch(t.Context(), "/keys/", clientv3.WithPrefix(), clientv3.WithRev(5)); !errors.Is(r.Err(), rpctypes.ErrCompacted) ||
		r.CompactRevision != 5 {
		t.Errorf("got %+v", r)
	}
	if r := <-c.Watch(t.Context(), "/keys/", clientv3.WithPrefix(), clientv3.WithRev(6)); len(r.Events) != 6 {
		t.Errorf("got %+v", r)
	}
}
