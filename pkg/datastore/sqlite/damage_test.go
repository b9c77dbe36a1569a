package sqlite

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3s-io/kine/pkg/server"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lite/lite/pkg/datastore/etcdapi"
)

func wantDamage(t *testing.T, err error, reason string) {
	t.Helper()
	if damage, ok := errors.AsType[*DamageError](err); !ok || !strings.Contains(damage.Reason, reason) {
		t.Fatalf("got %v, want damage that %q", err, reason)
	}
}

// crashed returns the files of a killed store with 2000 keys in the database
// and 20 more commits in the WAL.
func crashed(t *testing.T) (o Options, revision int64) {
	b := open(t, Options{})
	fill(t, b, 2000, make([]byte, 500), numbered)
	must(t, b.writer.between(t.Context(), b.writer.cutWAL))
	for i := range 20 {
		put(t, b, numbered(5000+i), []byte("late"))
	}
	return crashImage(t, b.opts.Dir), b.Revision()
}

func execute(t *testing.T, path, statement string) {
	must(t, withDatabase(path, nil, func(db *sql.DB) error { _, err := db.Exec(statement); return err }))
}

func TestDamagedDatabaseIsRefusedAndKept(t *testing.T) {
	for name, c := range map[string]struct {
		harm   func(t *testing.T, path string)
		reason string
	}{
		"missing":   {func(t *testing.T, path string) { must(t, os.Remove(path)) }, "is missing"},
		"empty":     {func(t *testing.T, path string) { must(t, os.Truncate(path, 0)) }, "is empty"},
		"truncated": {func(t *testing.T, path string) { must(t, os.Truncate(path, 100_000)) }, "is damaged"},
		"header": {func(t *testing.T, path string) {
			// Otherwise the WAL has a good copy of the first page.
			execute(t, path, `PRAGMA wal_checkpoint(TRUNCATE)`)
			overwrite(t, path, 0, 100)
		}, "is damaged"},
		"middle":  {func(t *testing.T, path string) { overwrite(t, path, 400*pageSize, 8*pageSize) }, "is damaged"},
		"foreign": {func(t *testing.T, path string) { execute(t, path, `PRAGMA application_id = 0`) }, "not a database that lite made"},
		"only the marker is left": {func(t *testing.T, path string) {
			must(t, errors.Join(os.Remove(path), os.Remove(path+"-wal"), os.Remove(path+"-shm")))
		}, "is missing"},
	} {
		t.Run(name, func(t *testing.T) {
			o, _ := crashed(t)
			c.harm(t, o.path())
			contents := func() []byte {
				db, _ := os.ReadFile(o.path())
				wal, _ := os.ReadFile(o.path() + "-wal")
				return append(db, wal...)
			}
			before := contents()
			for range 2 {
				_, err := Open(t.Context(), o)
				wantDamage(t, err, c.reason)
			}
			if !bytes.Equal(before, contents()) {
				t.Error("the damaged files were changed")
			}
		})
	}
}

func TestNewerLayoutIsRefused(t *testing.T) {
	b := open(t, Options{})
	must(t, b.Close())
	execute(t, b.opts.path(), `PRAGMA user_version = 2`)
	_, err := Open(t.Context(), b.opts)
	if _, damage := errors.AsType[*DamageError](err); err == nil || damage || !strings.Contains(err.Error(), "newer lite") {
		t.Fatalf("got %v", err)
	}
}

func TestLostCommitsAreReported(t *testing.T) {
	for name, c := range map[string]struct {
		harm     func(t *testing.T, wal string)
		recovery string
		kept     bool
	}{
		"torn last commit": {harm: func(t *testing.T, wal string) { overwrite(t, wal, fileSize(wal)-100, 50) }},
		"damaged middle":   {func(t *testing.T, wal string) { overwrite(t, wal, fileSize(wal)/2, 50) }, "is damaged", true},
		"damaged header":   {func(t *testing.T, wal string) { overwrite(t, wal, 12, 8) }, "is damaged", true},
		"empty":            {func(t *testing.T, wal string) { must(t, os.Truncate(wal, 0)) }, "missing or empty", false},
		"missing":          {func(t *testing.T, wal string) { must(t, os.Remove(wal)) }, "missing or empty", false},
	} {
		t.Run(name, func(t *testing.T) {
			o, revision := crashed(t)
			wal := o.path() + "-wal"
			c.harm(t, wal)
			harmed, _ := os.ReadFile(wal)
			b := open(t, o)
			if got := b.Stats().Recovery; !strings.Contains(got, c.recovery) || (got == "") != (c.recovery == "") {
				t.Errorf("recovery is %q, want %q", got, c.recovery)
			}
			if kept, _ := os.ReadFile(fmt.Sprintf("%s.damaged-%08x", wal, crc32.ChecksumIEEE(harmed))); c.kept &&
				!bytes.Equal(kept, harmed) {
				t.Error("the damaged WAL was not kept")
			}
			notice := b.Stats().Recovery
			if again := open(t, crashImage(t, o.Dir)).Stats(); again.Recovery != "" || again.Loss != notice {
				t.Errorf("after the next kill: %+v", again)
			}
			if valueOf(t, b, numbered(1999)) == "" {
				t.Error("older keys are gone too")
			}
			must(t, b.Close())
			b = open(t, o)
			if loss, err := b.Acknowledge(); err != nil || loss != notice || open(t, crashImage(t, o.Dir)).Stats().Loss != "" {
				t.Errorf("acknowledging gives %q, %v", loss, err)
			}
			if _, _, err := b.List(t.Context(), "/", "0", 0, revision, true); c.recovery != "" &&
				!errors.Is(etcdapi.Unquiet(err), server.ErrCompacted) {
				t.Errorf("a list at a lost revision gives %v", err)
			}
		})
	}
}

func TestReadErrorInMidScanIsAnError(t *testing.T) {
	b := open(t, Options{})
	fill(t, b, 2000, make([]byte, 500), numbered)
	must(t, b.Close())
	overwrite(t, b.opts.path(), fileSize(b.opts.path())/pageSize/2*pageSize, 8*pageSize)

	b = open(t, b.opts)
	c := b.NewClient()
	defer func() { _ = c.Close() }()
	if _, err := c.KV.Get(t.Context(), "/keys/", clientv3.WithPrefix(), clientv3.WithLimit(100)); err != nil {
		t.Fatalf("the damage is not in mid-scan: %v", err)
	}
	_, listErr := c.KV.Get(t.Context(), "/keys/", clientv3.WithPrefix())
	stream, streamErr := c.GetStream(t.Context(), "/keys/", clientv3.WithPrefix())
	must(t, streamErr)
	for response := range stream {
		streamErr = response.Err()
	}
	var watchErr error
	for response := range c.Watch(t.Context(), "/keys/", clientv3.WithPrefix(), clientv3.WithRev(1)) {
		watchErr = response.Err()
	}
	_, snapshotErr := b.Snapshot(t.Context(), filepath.Join(t.TempDir(), "copy"), func(float64) {})
	for name, err := range map[string]error{"list": listErr, "stream": streamErr, "watch": watchErr, "snapshot": snapshotErr} {
		if err == nil || !strings.Contains(err.Error(), b.opts.path()+" is damaged") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if b.Stats().Problem == "" {
		t.Error("the damage is not in the statistics")
	}

	must(t, b.Close())
	_, err := Open(t.Context(), b.opts)
	wantDamage(t, err, "is damaged")
}
