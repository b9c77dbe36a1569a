// Package footprint measures lite beside stock Kubernetes, and guards those of
// its costs that do not depend on the machine.
package footprint

import (
	"flag"
	"fmt"
	"testing"
	"time"
)

var (
	stock  = flag.String("stock", "", "the directory of etcd, kube-apiserver, kube-controller-manager and kube-scheduler")
	output = flag.String("output", ".", "the directory for footprint.json and footprint.svg")
	settle = flag.Duration("settle", time.Minute, "the wait before memory is read, and the time over which idle costs are")
)

// BenchmarkAgainstStock takes lite and stock through every workload in turn, in each of its rounds.
func BenchmarkAgainstStock(b *testing.B) {
	if *stock == "" {
		b.Fatal("use `make bench`, which builds stock Kubernetes")
	}
	var r report
	for b.Loop() {
		measure(b, newLite, func(name string, value float64) { r.row(name).Lite.add(value) })
		measure(b, newStock, func(name string, value float64) { r.row(name).Stock.add(value) })
	}
	b.ReportMetric(0, "ns/op")
	r.write(b, *output)
}

func measure(b *testing.B, newCluster func(*testing.B) *cluster, record func(name string, value float64)) {
	var c *cluster
	memory := func(name string) {
		c.use()
		time.Sleep(*settle)
		record(name+": RssAnon (MiB)", c.sum(c.processes, "status", "RssAnon")/1024)
		record(name+": VmRSS (MiB)", c.sum(c.processes, "status", "VmRSS")/1024)
		record(name+": peak VmRSS so far (MiB)", c.sum(c.processes, "status", "VmHWM")/1024)
	}

	c = newCluster(b)
	record("First start (s)", c.start(false).Seconds())
	memory("Idle")
	revisions := revision(b, c.client)
	cpu, written := c.cpu(), c.sum(c.processes, "io", "write_bytes")
	time.Sleep(*settle)
	record("Idle: CPU (% of a core)", 100*(c.cpu()-cpu).Seconds()/settle.Seconds())
	record("Idle: disk writes (KiB a minute)", (c.sum(c.processes, "io", "write_bytes")-written)/1024/settle.Minutes())
	record("Idle: revisions a minute", (revision(b, c.client)-revisions)/settle.Minutes())
	c.stop()
	record("Restart (s)", c.start(false).Seconds())
	rate, bytes := c.burst()
	record("Durable creates a second", rate)
	record("Disk writes for each (KiB)", bytes/1024)
	c.stop()

	// At either's default request rate, 10,000 pods would take a quarter of an hour.
	c = newCluster(b)
	c.start(true)
	c.addCordonedNode()
	c.addCRDs(0, 20)
	c.addDeployments(0, 200)
	memory("1,000 pods")
	record("Listing 1,000 pods (ms)", c.listLatency().Seconds()*1000)
	record("From a create to its event (ms)", c.watchLatency().Seconds()*1000)
	c.addCRDs(20, 200)
	c.addDeployments(200, 2000)
	memory("10,000 pods")
	record("OpenAPI v3 of apps/v1, after a pause (ms)", c.fetchTime("/openapi/v3/apis/apps/v1").Seconds()*1000)
	record("First OpenAPI v2, with 200 CRDs (ms)", c.fetchTime("/openapi/v2").Seconds()*1000)
	c.stop()
	fmt.Println("measured one system at", time.Now().Format(time.TimeOnly))
}
