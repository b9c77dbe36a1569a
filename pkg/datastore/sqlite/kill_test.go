package sqlite

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"
)

const victimVariable = "DATASTORE_TEST_VICTIM"

func TestMain(m *testing.M) {
	if dir := os.Getenv(victimVariable); dir != "" {
		fmt.Fprintln(os.Stderr, victim(dir))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// victim writes until it is killed, and prints what was acknowledged.
func victim(dir string) error {
	fmt.Println("opening")
	s, err := Open(context.Background(), Options{Dir: dir, History: 50 * time.Millisecond})
	if err != nil {
		return err
	}
	go func() { _ = s.Run(context.Background()) }()
	return load(context.Background(), backend{s}, os.Getpid(), func(key string, revision int64) { fmt.Println(key, revision) })
}

// load keeps eight writers busy with values of all sizes until one fails. With a
// short History, compaction, vacuuming and checkpoints all run among them.
func load(ctx context.Context, b backend, stream int, acknowledged func(key string, revision int64)) error {
	errs := make(chan error, 8)
	var writers sync.WaitGroup
	defer writers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for id := range cap(errs) {
		writers.Go(func() {
			for rng := random(stream*8 + id); ; {
				key := numbered(rng.IntN(500))
				revision, err := tryPut(ctx, b, key, bytes.Repeat([]byte(key), 1+rng.IntN(1<<rng.IntN(14))))
				if err != nil {
					errs <- err
					return
				}
				acknowledged(key, revision)
			}
		})
	}
	return <-errs
}

// lost returns a description of the first acknowledged write that is missing.
func lost(t *testing.T, b backend, acknowledged map[string]int64) string {
	t.Helper()
	for key, revision := range acknowledged {
		_, kv, err := b.Get(t.Context(), key, 0, false)
		switch {
		case err != nil:
			return err.Error()
		case kv == nil || kv.ModRevision < revision:
			return fmt.Sprintf("%s was acknowledged at revision %d, and is gone", key, revision)
		case len(kv.Value) == 0 || len(bytes.ReplaceAll(kv.Value, []byte(key), nil)) > 0:
			return key + " holds a value that was never written"
		}
	}
	return ""
}

// killAfter starts a victim, and kills it a delay after it has acknowledged so
// many writes.
func killAfter(t *testing.T, dir string, writes int, delay time.Duration, acknowledged func(string, int64)) {
	t.Helper()
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), victimVariable+"="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	for lines, n := bufio.NewScanner(stdout), 0; lines.Scan(); n++ {
		if key, number, ok := bytes.Cut(lines.Bytes(), []byte(" ")); ok {
			revision, err := strconv.ParseInt(string(number), 10, 64)
			must(t, err)
			acknowledged(string(key), revision)
		}
		if n == writes {
			time.Sleep(delay)
			must(t, cmd.Process.Kill())
		}
	}
	if _ = cmd.Wait(); cmd.ProcessState.Exited() {
		t.Fatalf("the writer failed by itself: %s", &stderr)
	}
}

func TestKillUnderLoadLosesNothing(t *testing.T) {
	dir, rng := t.TempDir(), random(0)
	acknowledged := map[string]int64{}
	used := map[int64]bool{}
	kills := rounds(4, 12, 200)
	for round := range kills {
		killAfter(t, dir, rng.IntN(1500), time.Duration(rng.IntN(3000))*time.Microsecond, func(key string, revision int64) {
			if used[revision] {
				t.Errorf("round %d: revision %d was acknowledged twice", round, revision)
			}
			used[revision], acknowledged[key] = true, max(acknowledged[key], revision)
		})
		// A copy is checked, so that the next victim has to recover too.
		image := crashImage(t, dir)
		b := open(t, image)
		if problem := lost(t, b, acknowledged) + b.Stats().Recovery; problem != "" {
			t.Fatalf("round %d: %s", round, problem)
		}
		must(t, b.Close())
		must(t, os.RemoveAll(image.Dir))
	}
	t.Logf("%d kills, %d acknowledged writes, none lost", kills, len(used))
}

func TestKillDuringFirstCreation(t *testing.T) {
	began := time.Now()
	open(t, Options{})
	opening, rng := time.Since(began), random(0)
	for range rounds(8, 20, 200) {
		dir := t.TempDir() + "/db"
		killAfter(t, dir, 0, time.Duration(rng.Int64N(int64(2*opening))), func(string, int64) {})
		b := open(t, Options{Dir: dir})
		put(t, b, "/a", []byte("1"))
		if recovery := b.Stats().Recovery; recovery != "" {
			t.Error(recovery)
		}
		must(t, b.Close())
	}
}
