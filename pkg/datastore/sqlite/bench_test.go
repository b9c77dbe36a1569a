package sqlite

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.uber.org/zap"

	"github.com/lite/lite/test/harness/bench"
)

var etcdBinary = flag.String("etcd", "", "an etcd binary for BenchmarkCreate to compare with")

// BenchmarkCreate makes durable 1 KiB creates under random names, 16 at a time.
// disk-B/op is what the kernel charged the store's process with, checkpoints
// included. lite is called in process and etcd over loopback, as in real use.
func BenchmarkCreate(b *testing.B) {
	b.Run("lite", func(b *testing.B) {
		store := run(b, open(b, Options{}))
		creates(b, store.NewClient(), os.Getpid(), store.Close)
		b.ReportMetric(float64(b.N)/float64(store.Stats().Commits), "creates/commit")
	})
	if *etcdBinary == "" {
		return
	}
	b.Run("etcd", func(b *testing.B) {
		clients, peers := "http://127.0.0.1:"+bench.FreePort(b), "http://127.0.0.1:"+bench.FreePort(b)
		etcd := exec.Command(*etcdBinary, "--data-dir", b.TempDir(), "--listen-client-urls", clients, "--advertise-client-urls", clients,
			"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers)
		etcd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		must(b, etcd.Start())
		b.Cleanup(func() { _ = etcd.Process.Kill(); _ = etcd.Wait() })
		c, err := kubernetes.New(clientv3.Config{Endpoints: []string{clients}, Logger: zap.NewNop()})
		must(b, err)
		_, err = c.Put(b.Context(), "/ready", "")
		must(b, err)
		creates(b, c, etcd.Process.Pid, func() error { return nil })
	})
}

func creates(b *testing.B, c *kubernetes.Client, pid int, flush func() error) {
	defer func() { _ = c.Close() }()
	value := make([]byte, 1024)
	_, _ = rand.Read(value)
	diskWrites := func() float64 { return bench.ProcField(b, pid, "io", "write_bytes") }
	before := diskWrites()
	var started atomic.Int64
	b.ResetTimer()
	inParallel(b, 16, func(int) error {
		for started.Add(1) <= int64(b.N) {
			if _, err := c.OptimisticPut(context.Background(), "/registry/configmaps/default/"+rand.Text()[:16],
				value, 0, kubernetes.PutOptions{}); err != nil {
				return err
			}
		}
		return nil
	})
	must(b, flush())
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "creates/s")
	b.ReportMetric((diskWrites()-before)/float64(b.N), "disk-B/op")
}

// BenchmarkOpen opens databases with more and more history, after a clean stop
// and after a kill.
func BenchmarkOpen(b *testing.B) {
	for _, revisions := range []int{1000, 500_000} {
		store := open(b, Options{})
		fill(b, store, revisions, make([]byte, 1024), func(i int) string { return numbered(i % 1000) })
		must(b, store.Close())
		for _, suspect := range []bool{false, true} {
			b.Run(fmt.Sprintf("revisions=%d/checked=%v", revisions, suspect), func(b *testing.B) {
				for b.Loop() {
					must(b, marker{Suspect: suspect}.save(store.opts))
					must(b, open(b, store.opts).Close())
				}
			})
		}
	}
}

// BenchmarkList reads 20 MB of objects of one size.
func BenchmarkList(b *testing.B) {
	for _, size := range []int{2000, 200_000} {
		store := open(b, Options{})
		fill(b, store, 20e6/size, make([]byte, size), numbered)
		b.Run(fmt.Sprint("bytes=", size), func(b *testing.B) {
			b.SetBytes(20e6)
			for b.Loop() {
				_, _, err := store.List(b.Context(), "/keys/", "/keys0", 0, 0, false)
				must(b, err)
			}
		})
	}
}
