package datastore

import (
	"context"
	"flag"
	"testing"
	"time"

	"github.com/k3s-io/kine/pkg/server"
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
	revision, _, _, err := b.swap(ctx, key, func(tx *tx, prev *row) (*server.KeyValue, bool, error) {
		kv, err := tx.append(prev, row{KeyValue: server.KeyValue{Key: key, Value: value}})
		return kv, true, err
	})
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
