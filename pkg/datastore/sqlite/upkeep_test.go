package sqlite

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/k3s-io/kine/pkg/server"
	clientv3 "go.etcd.io/etcd/client/v3"
)

func TestCompactionCatchesUpOnASlowDisk(t *testing.T) {
	stale := sized(20_000, 500_000)
	b := open(t, Options{})
	fill(t, b, stale, make([]byte, 200), func(i int) string { return numbered(i % 10) })
	backlog := b.Revision()
	must(t, b.Close())
	disk.reset(b.opts.Dir)
	disk.beforeSync = func() { time.Sleep(20 * time.Millisecond) }
	b = run(t, open(t, Options{Dir: b.opts.Dir, History: time.Second, vfs: volatileVFS()}))
	began := time.Now()
	var slowest time.Duration
	lags := map[int64]bool{}
	for b.history.swept.Load() < backlog {
		sent := time.Now()
		put(t, b, "/probe", []byte("value"))
		slowest = max(slowest, time.Since(sent))
		lags[b.Stats().CompactionLag] = true
	}
	if len(lags) < 10 {
		t.Errorf("writes saw only %d different lags", len(lags))
	}
	t.Logf("%d stale revisions took %v; the slowest write meanwhile took %v", stale, time.Since(began), slowest)
	eventually(t, "only live rows are left", func() bool { return rowCount(t, b) <= 13 && b.Stats().CompactionLag == 0 })
}

func TestHistoryIsKeptForItsTime(t *testing.T) {
	const history = 500 * time.Millisecond
	b := run(t, open(t, Options{History: history}))
	eventually(t, "the first round is over", func() bool { return b.CompactRevision() == 1 })
	first := put(t, b, "/a", []byte("1"))
	replaced := time.Now()
	put(t, b, "/a", []byte("2"))
	eventually(t, "the first value is compacted", func() bool { return b.CompactRevision() > first })
	if kept := time.Since(replaced); kept < history {
		t.Errorf("history was kept for only %v", kept)
	}
}

func TestIdleStoreWritesNothing(t *testing.T) {
	b := run(t, open(t, Options{History: 20 * time.Millisecond}))
	_, err := b.Create(t.Context(), "/event", []byte("value"), 3600)
	must(t, err)
	eventually(t, "compaction is done", func() bool { return b.history.swept.Load() == b.Revision() })
	state := func() string {
		return fmt.Sprint(b.Stats(), modified(t, b.opts.path()), modified(t, b.opts.path()+"-wal"), modified(t, b.opts.Marker))
	}
	before := state()
	// Refused writes do not count as changes either.
	for range 50 {
		if _, err := b.Create(t.Context(), "/event", nil, 0); !errors.Is(err, server.ErrKeyExists) {
			t.Fatal(err)
		}
		time.Sleep(b.opts.History / 2)
	}
	if after := state(); after != before {
		t.Errorf("it went from %s to %s", before, after)
	}
}

func modified(t *testing.T, path string) time.Time {
	info, err := os.Stat(path)
	must(t, err)
	return info.ModTime()
}

func TestFileShrinksOnline(t *testing.T) {
	megabytes := sized(40, 200)
	b := run(t, open(t, Options{History: 100 * time.Millisecond}))
	fill(t, b, megabytes*2, make([]byte, 500_000), numbered)
	put(t, b, "/kept", []byte("value"))
	if size := b.Stats().SizeBytes; size < int64(megabytes)*1e6*3/4 {
		t.Fatalf("the file grew only to %d bytes", size)
	}
	for i := range megabytes * 2 {
		_, _, _, err := b.Delete(t.Context(), numbered(i), 0)
		must(t, err)
	}
	eventually(t, "the file is under 2 MiB", func() bool { return b.Stats().SizeBytes < 2<<20 })
	if valueOf(t, b, "/kept") != "value" {
		t.Error("a live key is gone")
	}
}

// 50 writers, lists that overlap or are cancelled midway, a reader that never
// finishes, and compactions throughout.
func TestWALStaysBoundedUnderLoad(t *testing.T) {
	const writers, listers = 50, 4
	b := open(t, Options{History: 500 * time.Millisecond})
	fill(t, b, 5000, make([]byte, 1000), numbered)
	run(t, b)
	c := b.NewClient()
	defer func() { _ = c.Close() }()
	stalled, err := c.GetStream(t.Context(), "/keys/", clientv3.WithPrefix())
	must(t, err)
	<-stalled

	var written, cancelled, largest, slowest atomic.Int64
	raise := func(highest *atomic.Int64, n int64) {
		for old := highest.Load(); n > old && !highest.CompareAndSwap(old, n); old = highest.Load() {
		}
	}
	began := time.Now()
	busy := func() bool {
		return !t.Failed() && (written.Load() < 100<<20 || time.Since(began) < sized(time.Second, 3*time.Minute))
	}
	inParallel(t, writers+listers, func(id int) error {
		for rng := random(id); busy(); {
			if id >= listers {
				value, sent := make([]byte, rng.IntN(1<<(10+rng.IntN(8)))), time.Now()
				if _, err := tryPut(t.Context(), b, fmt.Sprint("/load/", id), value); err != nil {
					t.Error(err)
				}
				written.Add(int64(len(value)))
				raise(&slowest, int64(time.Since(sent)))
				raise(&largest, b.Stats().WALBytes)
				continue
			}
			ctx, cancel := context.WithTimeout(t.Context(), []time.Duration{time.Hour, time.Millisecond}[id%2])
			r, err := c.KV.Get(ctx, "/keys/", clientv3.WithPrefix())
			cancel()
			if errors.Is(err, context.DeadlineExceeded) {
				cancelled.Add(1)
			} else if err != nil || len(r.Kvs) != 5000 {
				t.Errorf("a list gives %v", err)
			}
		}
		return nil
	})
	t.Logf("%d MiB written, %d lists cancelled, largest WAL %.1f MiB, slowest write %v",
		written.Load()>>20, cancelled.Load(), float64(largest.Load())/(1<<20), time.Duration(slowest.Load()))
	if largest.Load() >= 64<<20 || b.Stats().Problem != "" || b.CompactRevision() == 0 {
		t.Errorf("got %+v", b.Stats())
	}
	for range stalled {
	}
}

func TestOutsideReaderIsReportedAndWritesGoOn(t *testing.T) {
	b := run(t, open(t, Options{Sync: SyncOff, History: time.Second}))
	must(t, withDatabase(b.opts.path(), nil, func(db *sql.DB) error {
		tx, err := db.Begin()
		must(t, err)
		must(t, tx.QueryRow(`SELECT count(*) FROM kine`).Scan(new(int)))
		fill(t, b, 10, make([]byte, 1<<20), numbered)
		eventually(t, "it is reported", func() bool { return strings.Contains(b.Stats().Problem, "another program is reading") })
		return tx.Rollback()
	}))
	eventually(t, "it has cleared", func() bool { return b.Stats().Problem == "" })
	put(t, b, "/a", nil)
	if stats := b.Stats(); stats.Problem != "" || stats.WALBytes > walLimit {
		t.Errorf("afterwards: %+v", stats)
	}
}

func TestPurgeLeavesNoReplacedValue(t *testing.T) {
	b := open(t, Options{})
	for _, size := range []int{5, 2000} {
		name := func(i int) string { return numbered(size + i) }
		fill(t, b, 200, bytes.Repeat([]byte("password"), size), name)
		fill(t, b, 200, bytes.Repeat([]byte("sealed"), size), name)
	}
	must(t, b.Purge(t.Context()))
	image := crashImage(t, b.opts.Dir)
	for _, path := range []string{image.path(), image.path() + "-wal"} {
		data, err := os.ReadFile(path)
		must(t, err)
		if bytes.Contains(data, []byte("password")) {
			t.Errorf("%s still holds a replaced value", path)
		}
	}
}

func TestKeysExpireAcrossRestarts(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		ttl  int64
		wall func(boot int) time.Time
	}{
		"ten minutes pass between starts": {3600, func(boot int) time.Time { return now.Add(time.Duration(boot) * 10 * time.Minute) }},
		"every boot is in 1970":           {1, func(int) time.Time { return time.Unix(1, 0) }},
		"the clock goes back":             {1, func(boot int) time.Time { return now.Add(-time.Duration(boot) * time.Hour) }},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for boot := range 100 {
				b := open(t, Options{Dir: dir, wallClock: func() time.Time { return c.wall(boot) }})
				if boot == 0 {
					for _, key := range []string{"/event", "/renewed"} {
						_, err := b.Create(t.Context(), key, []byte("value"), c.ttl)
						must(t, err)
					}
					put(t, b, "/renewed", []byte("for good"))
				}
				ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
				must(t, b.Run(ctx))
				cancel()
				if valueOf(t, b, "/event") == "" {
					if b.Age() < time.Duration(c.ttl)*time.Second || valueOf(t, b, "/renewed") == "" {
						t.Errorf("a key expired early, at the age of %v", b.Age())
					}
					return
				}
				must(t, b.Close())
			}
			t.Error("the key never expired")
		})
	}
}
