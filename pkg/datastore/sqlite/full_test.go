package sqlite

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"

	"github.com/lite/lite/pkg/datastore/etcdapi"
	"github.com/lite/lite/test/datastore/smalldisk"
)

// withReserve opens a store, runs its upkeep, and waits for its reserve.
func withReserve(t *testing.T, o Options) backend {
	b := run(t, open(t, o))
	eventually(t, "the reserve is whole", func() bool { return b.writer.reserve.left() == b.writer.reserve.size })
	return b
}

func TestFullDisk(t *testing.T) {
	if !smalldisk.Enter(t) {
		return
	}
	var log bytes.Buffer
	logrus.SetOutput(&log)
	dir := smalldisk.Mount(t, t.TempDir(), 32)
	o := Options{Dir: dir, Log: slog.New(slog.NewTextHandler(&log, nil))}
	b := withReserve(t, o)
	fill(t, b, 100, []byte("early"), numbered)
	c := b.NewClient()
	defer func() { _ = c.Close() }()
	events := c.Watch(t.Context(), "/secret", clientv3.WithRev(b.Revision()+1))

	free := smalldisk.Fill(t, dir)
	revision := b.Revision()
	inParallel(t, 20, func(int) error {
		_, err := c.OptimisticPut(t.Context(), "/secret", bytes.Repeat([]byte("password"), 10_000), 0, kubernetes.PutOptions{})
		if err == nil || !strings.Contains(err.Error(), "is full: free some space") {
			t.Errorf("a write gives %v", err)
		}
		return nil
	})
	if valueOf(t, b, numbered(99)) != "early" || b.Revision() != revision || !strings.Contains(b.Stats().Problem, "is full") {
		t.Errorf("on a full disk: %+v", b.Stats())
	}
	free()
	put(t, b, "/secret", []byte("fits"))
	if response := <-events; len(response.Events) != 1 || string(response.Events[0].Kv.Value) != "fits" {
		t.Errorf("after space was freed: %+v", response)
	}
	// The write may have joined a batch of the upkeep's, which looked for room just before there was any.
	eventually(t, "the shortage has ended", func() bool { return b.Stats().Problem == "" })
	if text := log.String(); strings.Count(text, "\n") != 2 || strings.Contains(text, "password") {
		t.Errorf("want one line when writes fail and one when they resume, without values, got:\n%.2000s", text)
	}

	// It also stops and starts while the disk is full, and loses nothing.
	fill(t, b, 500, make([]byte, 2000), numbered)
	for i := range 2 {
		smalldisk.Fill(t, smalldisk.Subdir(t, dir))
		must(t, b.Close())
		smalldisk.Fill(t, smalldisk.Subdir(t, dir))
		b = open(t, o)
		if valueOf(t, b, "/secret") != "fits" || len(valueOf(t, b, numbered(499))) != 2000 || b.Stats().Recovery != "" {
			t.Errorf("after a restart: %+v", b.Stats())
		}
		_, _, _, err := b.Delete(t.Context(), numbered(i), 0)
		must(t, err)
	}
}

func TestHistoryCannotFillTheDisk(t *testing.T) {
	if !smalldisk.Enter(t) {
		return
	}
	// On the smaller disk, one WAL's worth of history is more than fits.
	for _, mebibytes := range []int{64, 20} {
		b := withReserve(t, Options{Dir: smalldisk.Mount(t, t.TempDir(), mebibytes)})
		inParallel(t, 4, func(worker int) (err error) {
			for i := 0; i < mebibytes*15 && err == nil; i++ {
				_, err = tryPut(t.Context(), b, numbered(worker), make([]byte, 20_000))
			}
			return err
		})
		eventually(t, "it is well", func() bool { return b.Stats().Problem == "" })
		put(t, b, "/new", make([]byte, 1<<20))
	}
}

func TestDeletesMendADiskThatLiveDataHasFilled(t *testing.T) {
	if !smalldisk.Enter(t) {
		return
	}
	b := withReserve(t, Options{Dir: smalldisk.Mount(t, t.TempDir(), 64)})
	stored := 0
	for ; ; stored++ {
		if _, err := tryPut(t.Context(), b, numbered(stored), make([]byte, 500_000)); errors.Is(etcdapi.Unquiet(err), errRefused) {
			break
		} else {
			must(t, err)
		}
	}
	for i := range stored {
		_, _, _, err := b.Delete(t.Context(), numbered(i), 0)
		must(t, err)
	}
	eventually(t, "it is well", func() bool { return b.Stats().Problem == "" && b.writer.reserve.left() == reserveBytes })
	put(t, b, "/new", make([]byte, 1<<20))
}

func TestUpdatesAndDeletesOutlastAWriterThatTakesEveryFreeByte(t *testing.T) {
	if !smalldisk.Enter(t) {
		return
	}
	dir := smalldisk.Mount(t, t.TempDir(), 64)
	b := withReserve(t, Options{Dir: dir})
	fill(t, b, 1000, make([]byte, 4000), numbered)
	free := smalldisk.Fill(t, dir)
	hog, err := os.Create(filepath.Join(dir, "volume"))
	must(t, err)
	var hogging sync.WaitGroup
	hogging.Go(func() {
		for block := make([]byte, 1<<20); ; time.Sleep(100 * time.Microsecond) {
			if _, err := hog.Write(block); errors.Is(err, os.ErrClosed) {
				return
			}
		}
	})
	// This is more than twice the reserve.
	for i := range 10_000 {
		put(t, b, numbered(i%20), make([]byte, 4000+i%500))
	}
	for i := range 100 {
		_, _, _, err := b.Delete(t.Context(), numbered(i), 0)
		must(t, err)
	}
	if _, err := tryPut(t.Context(), b, numbered(500), make([]byte, 100_000)); !errors.Is(etcdapi.Unquiet(err), errRefused) {
		t.Errorf("an update that grows gives %v", err)
	}
	if left := b.writer.reserve.left(); left < reserveBytes/4 {
		t.Errorf("only %d KiB of the reserve are left", left>>10)
	}

	must(t, errors.Join(hog.Close(), os.Remove(hog.Name())))
	hogging.Wait()
	free()
	eventually(t, "it is well, with no write", func() bool { return b.Stats().Problem == "" && b.writer.reserve.left() == reserveBytes })
}

func TestThrowawayStoreHasNoReserve(t *testing.T) {
	b := run(t, open(t, Options{Sync: SyncOff, History: 20 * time.Millisecond}))
	eventually(t, "a round of upkeep is over", func() bool { return b.CompactRevision() == 1 })
	if _, err := os.Stat(b.writer.reserve.path); err == nil {
		t.Error("it has one")
	}
}
