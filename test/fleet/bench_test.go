package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/lite/lite/pkg/bundle"
	"github.com/lite/lite/pkg/oci/registries"
	"github.com/lite/lite/pkg/signing"
	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/bench"
)

// BenchmarkPolling has 1,000 devices poll one real registry over TLS, five times as often as they do by default.
func BenchmarkPolling(b *testing.B) {
	const (
		devices   = 1000
		interval  = time.Minute
		pollsADay = 24 * 60 / 5
	)
	program, err := exec.LookPath("docker-registry")
	if err != nil {
		b.Fatal("install the package docker-registry")
	}
	dir, address := b.TempDir(), "127.0.0.1:"+bench.FreePort(b)
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		b.Fatal(err)
	}
	relay, carried := countingRelay(b, address)
	files{
		"tls.crt": string(certificate), "tls.key": string(key),
		"registries.yaml": fmt.Sprintf(`{configs: {"*": {tls: {ca_file: %s/tls.crt}}}, mirrors: {%q: {endpoint: ["https://%[2]s"]}}}`, dir, relay),
		"config.yaml": fmt.Sprintf(`{version: 0.1, log: {level: error}, storage: {filesystem: {rootdirectory: %s/data}},
  http: {addr: %q, tls: {certificate: %[1]s/tls.crt, key: %[1]s/tls.key}}}`, dir, address),
	}.write(b, dir)
	registry := h.Launch(b, "", exec.Command(program, "serve", dir+"/config.yaml"))
	hosts := registries.Source{File: dir + "/registries.yaml"}
	h.Eventually(b, "a push", func() error {
		if r := tryPush(b, files{"a.yaml": configMap("a", "")}, "oci://"+address+"/site:stable", "--key", privateKey,
			"--private-registry", hosts.File); r.Code != 0 {
			return errors.New(r.String())
		}
		return nil
	})
	keys := h.Must(signing.ReadKeys([]string{publicKey}))
	requests := func() int { return strings.Count(registry.Log(), `HTTP/1.1"`) }

	// round has each device poll once, at a moment of its own, and returns what that took for each.
	var times []time.Duration
	round := func(fetch bool) (requestsEach, bytesEach float64) {
		var (
			all sync.WaitGroup
			mu  sync.Mutex
		)
		requestsBefore, bytesBefore := requests(), carried.Load()
		for range devices {
			origin, into := h.Must(bundle.NewOrigin("oci://"+relay+"/site:stable", bundle.Options{Registries: hosts})), b.TempDir()
			all.Go(func() {
				time.Sleep(rand.N(interval))
				began := time.Now()
				offer, err := origin.Poll(b.Context(), false)
				if err != nil {
					b.Error(err)
					return
				}
				defer offer.Close()
				if fetch {
					if _, err := offer.Describe(b.Context(), keys); cmp.Or(err, offer.Unpack(b.Context(), into)) != nil {
						b.Error("a device has no bundle: ", err)
					}
				}
				mu.Lock()
				defer mu.Unlock()
				times = append(times, time.Since(began))
			})
		}
		if all.Wait(); b.Failed() {
			b.FailNow()
		}
		return float64(requests()-requestsBefore) / devices, float64(carried.Load()-bytesBefore) / devices
	}
	updateRequests, updateBytes := round(true)
	b.ReportMetric(updateRequests, "requests/update")
	b.ReportMetric(updateBytes, "B/update")
	times = nil
	pollRequests, pollBytes := round(false)
	b.ReportMetric(pollBytes, "B/poll")
	b.ReportMetric(pollRequests*pollsADay, "requests/device/day")
	b.ReportMetric(pollBytes*pollsADay, "B/device/day")
	b.ReportMetric(bench.ProcField(b, registry.Cmd.Process.Pid, "status", "VmHWM")/1024, "registry-MiB")
	h.ReportTimes(b, times)
}

// countingRelay counts the bytes of TCP's payload, in both directions.
func countingRelay(b *testing.B, to string) (address string, carried *atomic.Int64) {
	listener, carried := h.Must(net.Listen("tcp", "127.0.0.1:0")), new(atomic.Int64)
	b.Cleanup(func() { _ = listener.Close() })
	carry := func(to, from net.Conn) {
		n, _ := io.Copy(to, from)
		carried.Add(n)
		_ = to.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server := h.Must(net.Dial("tcp", to))
			go carry(client, server)
			go carry(server, client)
		}
	}()
	return listener.Addr().String(), carried
}
