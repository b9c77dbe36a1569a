package sqlite

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/k3s-io/kine/pkg/server"
	"golang.org/x/sync/errgroup"

	"github.com/lite/lite/pkg/datastore/etcdapi"
)

var (
	long = flag.Bool("long", false, "run the evidence tests at full length")
	seed = flag.Uint64("seed", 1, "seed of the randomized tests")
)

// sized picks the size of a test for this run.
func sized[T any](quick, full T) T {
	if *long {
		return full
	}
	return quick
}

// rounds is sized with a third, smaller count for -short, which `make test-race` passes.
func rounds(short, quick, full int) int {
	if testing.Short() {
		return short
	}
	return sized(quick, full)
}

// open opens a store that closes with the test. Its upkeep does not run.
func open(t testing.TB, o Options) backend {
	t.Helper()
	if o.Dir == "" {
		o.Dir = t.TempDir()
	}
	s, err := Open(t.Context(), o)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return backend{s}
}

// run runs the upkeep until the test ends.
func run(t testing.TB, b backend) backend {
	done := make(chan error)
	go func() { done <- b.Run(t.Context()) }()
	t.Cleanup(func() { must(t, <-done) })
	return b
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(sized(time.Minute, 10*time.Minute)); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// put writes a key whatever it holds, and returns the revision.
func put(t testing.TB, b backend, key string, value []byte) int64 {
	t.Helper()
	revision, err := tryPut(t.Context(), b, key, value)
	must(t, err)
	return revision
}

func tryPut(ctx context.Context, b backend, key string, value []byte) (int64, error) {
	revision, _, _, err := b.Update(ctx, key, value, etcdapi.AnyRevision, 0)
	return revision, err
}

// valueOf returns a key's current value, or "" if it does not exist.
func valueOf(t testing.TB, b backend, key string) string {
	t.Helper()
	_, kv, err := b.Get(t.Context(), key, 0, false)
	must(t, err)
	if kv == nil {
		return ""
	}
	return string(kv.Value)
}

func random(stream int) *rand.Rand { return rand.New(rand.NewPCG(*seed, uint64(stream))) }

// inParallel runs n copies of f and reports their errors.
func inParallel(t testing.TB, n int, f func(worker int) error) {
	t.Helper()
	var group errgroup.Group
	for worker := range n {
		group.Go(func() error { return f(worker) })
	}
	must(t, group.Wait())
}

// fill writes n revisions quickly, with the keys that key names.
func fill(t testing.TB, b backend, n int, value []byte, key func(int) string) {
	t.Helper()
	perCommit := max(1, min(2000, batchBytes/(len(value)+1)))
	for first := 0; first < n; first += perCommit {
		must(t, b.writer.transact(t.Context(), func(tx *tx) error {
			for i := first; i < min(n, first+perCommit); i++ {
				prev, err := tx.latest(key(i))
				if err == nil {
					_, err = tx.append(prev, row{KeyValue: server.KeyValue{Key: key(i), Value: value}})
				}
				if err != nil {
					return err
				}
			}
			return nil
		}))
	}
}

func numbered(i int) string { return fmt.Sprintf("/keys/%06d", i) }

func rowCount(t testing.TB, b backend) (n int) {
	t.Helper()
	must(t, b.reader.db.QueryRow(`SELECT count(*) FROM kine`).Scan(&n))
	return n
}

// crashImage copies the files of an idle, open store, as a kill would leave them.
func crashImage(t testing.TB, from string) Options {
	t.Helper()
	dir := t.TempDir()
	// Another process copies, because closing a file drops SQLite's locks on it.
	must(t, exec.Command("cp", "-a", from+"/.", dir).Run())
	return Options{Dir: dir}
}

// overwrite puts garbage into a file.
func overwrite(t testing.TB, path string, offset int64, n int) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	_, err = f.WriteAt(bytes.Repeat([]byte{0xa5}, n), offset)
	must(t, errors.Join(err, f.Close()))
}
