package sqlite

import (
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/k3s-io/kine/pkg/server"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lite/lite/pkg/datastore/etcdapi"
)

func contents(t *testing.T, b backend, revision int64) (map[string]string, error) {
	_, kvs, err := b.List(t.Context(), "/", "0", 0, revision, false)
	got := map[string]string{}
	for _, kv := range kvs {
		got[kv.Key] = string(kv.Value)
	}
	return got, etcdapi.Unquiet(err)
}

// Random changes, compactions, restarts and snapshots, against a map for each
// revision.
func TestEveryRevisionReadsAsItWas(t *testing.T) {
	o, rng := Options{Dir: t.TempDir(), Sync: SyncOff}, random(0)
	b := open(t, o)
	states := []map[string]string{nil, {}}
	for i := range sized(1500, 30_000) {
		key, current := fmt.Sprintf("/%d", rng.IntN(30)), maps.Clone(states[b.Revision()])
		switch n := rng.IntN(100); {
		case n < 55:
			current[key] = fmt.Sprint(i)
			put(t, b, key, []byte(current[key]))
			states = append(states, current)
		case n < 95:
			_, _, deleted, err := b.Delete(t.Context(), key, 0)
			if _, existed := current[key]; err != nil || deleted != existed {
				t.Fatalf("delete gives %v, %v", deleted, err)
			} else if deleted {
				delete(current, key)
				states = append(states, current)
			}
		case n < 98:
			must(t, b.compact(t.Context(), max(1, b.Revision()-rng.Int64N(40))))
		case n < 99:
			must(t, b.Close())
			b = open(t, o)
		default:
			copied := Options{Dir: t.TempDir()}
			revision, err := b.Snapshot(t.Context(), filepath.Join(copied.Dir, FileName), func(float64) {})
			must(t, err)
			snapshot := open(t, copied)
			if got, err := contents(t, snapshot, 0); err != nil || !maps.Equal(got, current) ||
				snapshot.Revision() != revision || rowCount(t, snapshot) > len(current)+2 {
				t.Fatalf("the snapshot at %d holds %v, %v, want %v", revision, got, err, current)
			}
			must(t, snapshot.Close())
		}
		if b.Revision() != int64(len(states)-1) {
			t.Fatalf("the revision is %d, want %d", b.Revision(), len(states)-1)
		}
		revision := max(1, b.Revision()-rng.Int64N(60))
		got, err := contents(t, b, revision)
		if revision < b.CompactRevision() {
			if !errors.Is(err, server.ErrCompacted) {
				t.Fatalf("a compacted revision gives %v", err)
			}
			continue
		}
		_, count, countErr := b.Count(t.Context(), "/", "0", revision)
		must(t, errors.Join(err, countErr))
		if !maps.Equal(got, states[revision]) || int(count) != len(got) {
			t.Fatalf("revision %d holds %d keys, %v, want %v", revision, count, got, states[revision])
		}
	}
	must(t, b.Purge(t.Context()))
	if got, want := rowCount(t, b), len(states[len(states)-1])+2; got != want {
		t.Errorf("%d rows are left, want %d", got, want)
	}
}

func TestLimitsAcrossPages(t *testing.T) {
	const keys = countRows + 7
	b := open(t, Options{Sync: SyncOff})
	fill(t, b, keys, []byte("small"), numbered)
	fill(t, b, 5, make([]byte, pageBytes/2), func(i int) string { return numbered(2000 + i) })
	c := b.NewClient()
	defer func() { _ = c.Close() }()
	for _, limit := range []int{0, 1, 10, 30, pageRows - 1, pageRows, 2002, keys - 1, keys, keys + 1} {
		stream, err := c.GetStream(t.Context(), "/keys/", clientv3.WithPrefix(), clientv3.WithLimit(int64(limit)))
		must(t, err)
		var last clientv3.RangeStreamResponse
		n := 0
		for last = range stream {
			must(t, last.Err())
			for _, kv := range last.Kvs {
				if string(kv.Key) != numbered(n) {
					t.Fatalf("limit %d: key %d is %s", limit, n, kv.Key)
				}
				n++
			}
		}
		want := keys
		if limit > 0 {
			want = min(limit, keys)
		}
		if n != want || last.More != (want < keys) || last.Count != keys {
			t.Errorf("limit %d: %d keys of %d, more: %v", limit, n, last.Count, last.More)
		}
	}
}

func TestBadRequestsChangeNothing(t *testing.T) {
	b := open(t, Options{})
	c := b.NewClient()
	defer func() { _ = c.Close() }()
	if _, err := c.Put(t.Context(), "/a", strings.Repeat("x", maxValueBytes+1)); !errors.Is(err, rpctypes.ErrRequestTooLarge) {
		t.Errorf("a value that is too large gives %v", err)
	}
	if _, err := c.KV.Get(t.Context(), "/a", clientv3.WithRev(99)); !errors.Is(err, rpctypes.ErrFutureRev) {
		t.Errorf("a future revision gives %v", err)
	}
	if _, err := c.Compact(t.Context(), 99); !errors.Is(err, rpctypes.ErrFutureRev) {
		t.Errorf("compacting the future gives %v", err)
	}
	if stats := b.Stats(); stats.Revision != 1 || stats.CompactRevision != 0 {
		t.Errorf("got %+v", stats)
	}
}

// A query that sorted, or scanned the table, would hold its transaction for a
// time that grows with the file.
func TestQueriesNeitherSortNorScan(t *testing.T) {
	b := open(t, Options{})
	for _, query := range []string{getSQL, listSQL, countSQL, changesSQL, snapshotSQL} {
		stmt, err := b.reader.db.Prepare(`EXPLAIN QUERY PLAN ` + query)
		must(t, err)
		must(t, each(stmt, slices.Repeat([]any{1}, 5), func(rows *sql.Rows) (bool, error) {
			var detail string
			err := rows.Scan(new(int), new(int), new(int), &detail)
			if strings.Contains(detail, "TEMP B-TREE") || strings.Contains(detail, "MATERIALIZE") || strings.HasPrefix(detail, "SCAN k") {
				t.Errorf("%s in %s", detail, query)
			}
			return true, err
		}))
		must(t, stmt.Close())
	}
}
