package footprint

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/pki"
	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/bench"
)

// A cluster is lite or stock Kubernetes. It keeps its data from start to start.
type cluster struct {
	b      *testing.B
	dir    datadir.Dir
	port   string
	launch func(unthrottled bool)

	// The first process holds the data.
	processes []*h.Server
	client    kubernetes.Interface
}

func newLite(b *testing.B) *cluster {
	c := &cluster{b: b, dir: datadir.Dir(b.TempDir()), port: bench.FreePort(b)}
	c.launch = func(unthrottled bool) {
		cmd := h.ServerCommand(b, c.dir, "--https-listen-port="+c.port)
		if unthrottled {
			cmd.Args = append(cmd.Args, "--kube-api-qps=-1")
		}
		c.run(cmd)
		h.Eventually(b, "lite", c.processes[0].LogHas("export KUBECONFIG"))
		c.connect()
	}
	return c
}

// newStock is secured as lite is, with keys that a stopped lite lends it. Each
// program starts as soon as the one that it needs is ready.
func newStock(b *testing.B) *cluster {
	c := newLite(b)
	c.start(false)
	c.stop()
	keys, data := pki.In(c.dir.PKI()), b.TempDir()
	clients, peers := "http://127.0.0.1:"+bench.FreePort(b), "http://127.0.0.1:"+bench.FreePort(b)
	program := func(name string, args ...string) {
		cmd := exec.Command(filepath.Join(*stock, name), args...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		c.run(cmd)
	}
	c.launch = func(unthrottled bool) {
		program("etcd", "--data-dir", data, "--listen-client-urls", clients, "--advertise-client-urls", clients,
			"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers)
		h.Eventually(b, "etcd", func() error { return get(clients + "/readyz") })
		program("kube-apiserver", "--etcd-servers", clients, "--bind-address=127.0.0.1", "--secure-port", c.port,
			"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.43.0.0/16",
			"--tls-cert-file", keys.Serving, "--tls-private-key-file", keys.Serving, "--client-ca-file", keys.ClientCA.Cert,
			"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction",
			"--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file", keys.ServiceAccountKey, "--service-account-signing-key-file", keys.ServiceAccountKey)
		c.connect()
		both := []string{"--kubeconfig", c.dir.Kubeconfig(), "--leader-elect=false", "--secure-port=0"}
		if unthrottled {
			both = append(both, "--kube-api-qps=100000", "--kube-api-burst=100000")
		}
		program("kube-controller-manager",
			slices.Concat(both, []string{"--root-ca-file", keys.ServerCA.Cert, "--flex-volume-plugin-dir", c.dir.VolumePlugins(),
				"--service-account-private-key-file", keys.ServiceAccountKey, "--cluster-signing-cert-file",
				keys.ClientCA.Cert, "--cluster-signing-key-file", keys.ClientCA.Key})...)
		program("kube-scheduler", both...)
	}
	return c
}

func (c *cluster) run(cmd *exec.Cmd) { c.processes = append(c.processes, h.Launch(c.b, c.dir, cmd)) }

// connect waits until the API is ready.
func (c *cluster) connect() {
	config := h.Must(clientcmd.BuildConfigFromFlags("", c.dir.Kubeconfig()))
	config.QPS = -1
	c.client = kubernetes.NewForConfigOrDie(config)
	h.Eventually(c.b, "the API", func() error {
		return c.client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(c.b.Context()).Error()
	})
}

// start returns the time until the controllers have given a new namespace its service account.
func (c *cluster) start(unthrottled bool) time.Duration {
	began, ctx := time.Now(), c.b.Context()
	c.launch(unthrottled)
	probe := h.Must(c.client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "probe-"},
	}, metav1.CreateOptions{}))
	h.Eventually(c.b, "the controllers", func() error {
		_, err := c.client.CoreV1().ServiceAccounts(probe.Name).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
	return time.Since(began)
}

func (c *cluster) stop() {
	for _, p := range slices.Backward(c.processes) {
		if err := p.Cmd.Process.Signal(syscall.SIGTERM); err != nil {
			c.b.Fatalf("%s has ended by itself: %v", p.Cmd.Path, err)
		}
		p.Wait(c.b)
	}
	c.processes = nil
}

// kubectl runs lite's kubectl against either kind of cluster, with an empty cache.
func (c *cluster) kubectl(args ...string) { c.processes[0].Kubectl(c.b, args...) }

// sum adds up a field of a file in /proc/PID.
func (c *cluster) sum(processes []*h.Server, file, field string) (total float64) {
	for _, p := range processes {
		total += bench.ProcField(c.b, p.Cmd.Process.Pid, file, field)
	}
	return total
}

// cpu reads the processes' CPU clocks, which unlike /proc are not sampled.
func (c *cluster) cpu() (total time.Duration) {
	for _, p := range c.processes {
		var t unix.Timespec
		// This is the id that clock_getcpuclockid(3) returns.
		if err := unix.ClockGettime(int32(^p.Cmd.Process.Pid<<3|2), &t); err != nil {
			c.b.Fatal(err)
		}
		total += time.Duration(t.Nano())
	}
	return total
}

// revision is the datastore's: a list that allows no staleness reports it.
func revision(t testing.TB, client kubernetes.Interface) float64 {
	list := h.Must(client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{}))
	return h.Must(strconv.ParseFloat(list.ResourceVersion, 64))
}

func get(url string) error {
	response, err := (&http.Client{Timeout: 200 * time.Millisecond, Transport: &http.Transport{DisableKeepAlives: true}}).Get(url)
	if err != nil {
		return err
	}
	if err := response.Body.Close(); err != nil || response.StatusCode == http.StatusOK {
		return err
	}
	return fmt.Errorf("%s: %s", url, response.Status)
}
