package footprint

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

var crds = flag.String("crds", "", "a folder of CRDs from real projects")

func (c *cluster) rssAnon() float64 { return c.sum(c.processes, "status", "RssAnon") / 1024 }

// addRealCRDs copies them into the manifests directory, and returns once they are served.
func (c *cluster) addRealCRDs() {
	if *crds == "" {
		c.b.Fatal("name a folder of real CRDs, such as those of Gateway API and cert-manager: make bench-site CRDS=FOLDER")
	}
	if err := os.CopyFS(filepath.Join(c.dir.Manifests(), "crds"), os.DirFS(*crds)); err != nil {
		c.b.Fatal(err)
	}
	h.Eventually(c.b, "the CRDs", func() error {
		time.Sleep(time.Second)
		if m := c.processes[0].Status(c.b).Manifests; m.Objects < 10 || m.Applied < m.Objects {
			return fmt.Errorf("%+v", m)
		}
		return nil
	})
	c.kubectl("wait", "--for=condition=Established", "crd", "--all")
}

// BenchmarkUnusedCRDs measures what real CRDs with no objects add, as they are installed and after a restart.
func BenchmarkUnusedCRDs(b *testing.B) {
	c := newLite(b)
	settled := func() float64 {
		c.use()
		time.Sleep(*settle)
		return c.rssAnon()
	}
	c.start(false)
	empty := settled()
	c.addRealCRDs()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(empty, "empty-MiB")
	b.ReportMetric(settled()-empty, "added-MiB")
	b.ReportMetric(c.sum(c.processes, "status", "VmHWM")/1024, "peak-VmRSS-MiB")
	c.stop()
	c.start(false)
	b.ReportMetric(settled()-empty, "added-after-restart-MiB")
	c.stop()
}

// BenchmarkSite runs those CRDs, the local node and 30 pods, with lite alone in a cgroup of 256 MiB.
func BenchmarkSite(b *testing.B) {
	if !box.Enter(b, b.TempDir()) {
		return
	}
	box.WriteArchive(b, filepath.Join(box.Data.Images(), "busybox.tar"), box.Busybox(b, "busybox:1.37"))
	c, join := &cluster{b: b, dir: box.Data}, makeCgroup(b, 256)
	cmd := h.ServerCommand(b, c.dir, "--node=local", "--https-listen-port=6443")
	c.run(inCgroup(cmd, join, uncachedCopy(b, h.Binary(b))))
	c.processes[0].WaitReady(b)
	// The pods' shims stay with containerd.
	outside := filepath.Join(filepath.Dir(filepath.Dir(join)), "cgroup.procs")
	h.WriteFile(b, outside, box.Sh(b, "pidof containerd"))

	began := time.Now()
	c.addRealCRDs()
	for i := range 10 {
		name := fmt.Sprint("web-", i)
		c.kubectl("create", "deployment", name, "--replicas=3", "--image=busybox:1.37", "--", "httpd", "-f", "-p", "80")
		c.kubectl("expose", "deployment", name, "--port=80")
	}
	c.kubectl("wait", "--for=jsonpath={.status.readyReplicas}=3", "deployments", "--all", "--timeout=5m")
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(time.Since(began).Seconds(), "until-running-s")
	c.use()
	time.Sleep(*settle)
	cpu, faults := c.cpu(), majorFaults(b, join)
	time.Sleep(*settle)
	b.ReportMetric(c.rssAnon(), "RssAnon-MiB")
	b.ReportMetric(100*(c.cpu()-cpu).Seconds()/settle.Seconds(), "CPU-%")
	b.ReportMetric((majorFaults(b, join)-faults)/settle.Minutes(), "major-faults/min")
	if err := c.processes[0].Healthy(b); err != nil {
		b.Error(err)
	}
	c.stop()
}

// majorFaults counts the pages that a cgroup has had to read back. Many mean that it thrashes.
func majorFaults(b *testing.B, join string) float64 {
	_, rest, _ := strings.Cut(string(h.Must(os.ReadFile(filepath.Join(filepath.Dir(join), "memory.stat")))), "\npgmajfault ")
	return h.Must(strconv.ParseFloat(strings.Fields(rest)[0], 64))
}

// BenchmarkSecrets creates, lists, re-encrypts, restarts with and deletes 100 MB of Secrets, in 256 MiB.
func BenchmarkSecrets(b *testing.B) {
	const count = 200
	c, ctx := newLiteInCgroup(b, 256), b.Context()
	step := func(name string, do func()) {
		began := time.Now()
		do()
		b.ReportMetric(time.Since(began).Seconds(), name+"-s")
	}
	b.ReportMetric(0, "ns/op")
	c.start(false)
	c.kubectl("create", "namespace", "large")
	step("create", func() {
		c.side(0, count, func(i int) error {
			_, err := c.client.CoreV1().Secrets("large").Create(ctx, largeSecret(i), metav1.CreateOptions{})
			return err
		})
	})
	step("list", func() {
		c.kubectl("get", "secrets", "-A")
		c.kubectl("get", "secrets", "-A", "-o", "name")
	})
	step("unpaged-list", func() {
		if n := len(h.Must(c.client.CoreV1().Secrets("large").List(ctx, metav1.ListOptions{})).Items); n != count {
			b.Fatalf("%d are listed", n)
		}
	})
	step("rotate", func() { c.processes[0].Lite(b, "secrets-encrypt", "rotate").Expect(b, 0) })
	c.stop()
	step("restart", func() { c.start(false) })
	time.Sleep(*settle / 4)
	b.ReportMetric(c.rssAnon(), "RssAnon-MiB")
	step("delete", func() { c.kubectl("delete", "namespace", "large") })
	c.stop()
}

// BenchmarkHistory measures what rewrites leave behind, in 256 MiB.
func BenchmarkHistory(b *testing.B) {
	c, ctx := newLiteInCgroup(b, 256), b.Context()
	c.start(false)
	time.Sleep(*settle / 4)
	before, configMaps := c.rssAnon(), c.client.CoreV1().ConfigMaps("default")
	object := h.Must(configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "rewritten"}}, metav1.CreateOptions{}))
	for i := range 10_000 {
		object.Data = map[string]string{"data": fmt.Sprintf("%20000d", i)}
		object = h.Must(configMaps.Update(ctx, object, metav1.UpdateOptions{}))
	}
	time.Sleep(*settle)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(c.rssAnon()-before, "left-MiB")
	c.stop()
}

// BenchmarkLargeLists has three clients list 20,000 Events at once and without pages, in 256 MiB.
func BenchmarkLargeLists(b *testing.B) {
	const count = 20_000
	c, ctx := newLiteInCgroup(b, 256), b.Context()
	c.start(false)
	events := c.client.CoreV1().Events("default")
	c.side(0, count, func(i int) error {
		_, err := events.Create(ctx, &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("event-", i)}, Reason: "Test", Message: strings.Repeat("message ", 100),
			InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: "default", Name: "pod"},
		}, metav1.CreateOptions{})
		return err
	})
	began := time.Now()
	var lists errgroup.Group
	for range 3 {
		lists.Go(func() error {
			list, err := events.List(ctx, metav1.ListOptions{})
			if err == nil && len(list.Items) != count {
				return fmt.Errorf("%d are listed", len(list.Items))
			}
			return err
		})
	}
	if err := lists.Wait(); err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(time.Since(began).Seconds(), "lists-s")
	c.stop()
}
