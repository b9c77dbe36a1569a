package datastore

import (
	"bytes"
	"crypto/rand"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/test/harness"
)

var (
	etcdBinary      = flag.String("etcd", "", "etcd, for BenchmarkCreate to compare with")
	apiServerBinary = flag.String("kube-apiserver", "", "the kube-apiserver to put in front of that etcd")
)

// BenchmarkCreate creates ConfigMaps of 1 KiB under random names through the
// API, 16 at a time. disk-B/op is what the kernel charged the process that holds
// the data, lite or etcd.
func BenchmarkCreate(b *testing.B) {
	b.Run("lite", func(b *testing.B) {
		s := harness.Start(b)
		commits := s.Status(b).Datastore.Commits
		creates(b, s.Client, s.Cmd.Process.Pid)
		b.ReportMetric(float64(b.N)/float64(s.Status(b).Datastore.Commits-commits), "creates/commit")
	})
	if *etcdBinary == "" || *apiServerBinary == "" {
		return
	}
	b.Run("etcd", func(b *testing.B) {
		// A stopped lite lends its keys and its kubeconfig.
		lender := harness.Start(b)
		lender.Stop(b)
		keys, clients, peers := pki.In(lender.Dir.PKI()), "http://"+freeAddress(b), "http://"+freeAddress(b)
		etcd := launch(b, *etcdBinary, "--data-dir", b.TempDir(), "--listen-client-urls", clients, "--advertise-client-urls", clients,
			"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers)
		launch(b, *apiServerBinary, "--etcd-servers", clients, "--cert-dir", filepath.Join(b.TempDir(), "certs"),
			"--bind-address=127.0.0.1", "--secure-port", lender.REST.Host[strings.LastIndex(lender.REST.Host, ":")+1:],
			"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.43.0.0/16",
			"--tls-cert-file", keys.Serving, "--tls-private-key-file", keys.Serving, "--client-ca-file", keys.ClientCA.Cert,
			"--authorization-mode=Node,RBAC", "--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file", keys.ServiceAccountKey, "--service-account-signing-key-file", keys.ServiceAccountKey)
		client := kubernetes.NewForConfigOrDie(rest.CopyConfig(lender.REST))
		harness.Eventually(b, "kube-apiserver", func() error {
			return client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(b.Context()).Error()
		})
		creates(b, client, etcd)
	})
}

func creates(b *testing.B, client kubernetes.Interface, pid int) {
	before := diskWrites(b, pid)
	var started atomic.Int64
	var writers errgroup.Group
	b.ResetTimer()
	for range 16 {
		writers.Go(func() (err error) {
			for err == nil && started.Add(1) <= int64(b.N) {
				object := configMap(strings.ToLower(rand.Text()[:16]))
				object.BinaryData = map[string][]byte{"data": make([]byte, 1024)}
				_, _ = rand.Read(object.BinaryData["data"])
				_, err = client.CoreV1().ConfigMaps("default").Create(b.Context(), object, metav1.CreateOptions{})
			}
			return err
		})
	}
	must(b, writers.Wait())
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "creates/s")
	b.ReportMetric(float64(diskWrites(b, pid)-before)/float64(b.N), "disk-B/op")
}

func launch(b *testing.B, binary string, args ...string) (pid int) {
	cmd := exec.Command(binary, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return harness.Launch(b, "", cmd).Cmd.Process.Pid
}

func diskWrites(b *testing.B, pid int) (n int64) {
	_, rest, _ := bytes.Cut(harness.Must(os.ReadFile(fmt.Sprintf("/proc/%d/io", pid))), []byte("\nwrite_bytes:"))
	_, err := fmt.Sscan(string(rest), &n)
	must(b, err)
	return n
}

func freeAddress(b *testing.B) string {
	listener := harness.Must(net.Listen("tcp", "127.0.0.1:0"))
	must(b, listener.Close())
	return listener.Addr().String()
}
