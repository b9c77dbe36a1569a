package server

import (
	"context"
	"slices"
	"time"

	"k8s.io/component-base/metrics"

	"github.com/lite/lite/pkg/health"
	"github.com/lite/lite/pkg/status"
)

func statusMetric(name, help string, labels ...string) *metrics.Desc {
	return metrics.NewDesc("lite_"+name, help, labels, nil, metrics.ALPHA, "")
}

var (
	buildInfo         = statusMetric("build_info", "1, with the versions as labels.", "version", "kubernetes_version")
	partHealthy       = statusMetric("part_healthy", "1 if the part has started and has no problem.", "part")
	warnings          = statusMetric("warnings", "The number of warnings in `lite status`.")
	findings          = statusMetric("findings", "What keeps the site from working. Absent with no real node.", "cause")
	readyPods         = statusMetric("pods_ready", "The pods that are ready, on nodes that are.")
	certificateExpiry = statusMetric("certificate_expiry_timestamp_seconds", "When a certificate expires. Absent if it never does.", "name")
	lastBackup        = statusMetric("backup_last_timestamp_seconds", "When the newest backup was taken. Absent if there is none.")
	diskFree          = statusMetric("disk_free_bytes", "Free space on the datastore's file system.")
	memoryAvailable   = statusMetric("memory_available_bytes", "The machine's memory or the cgroup's limit, whichever is lower.")
)

// statusCollector gives the figures of `lite status` as metrics, at no cost until they are asked for.
type statusCollector struct {
	metrics.BaseStableCollector
	server *server
}

func (c *statusCollector) DescribeWithStability(descs chan<- *metrics.Desc) {
	for _, desc := range []*metrics.Desc{buildInfo, partHealthy, warnings, findings, readyPods, certificateExpiry, lastBackup, diskFree, memoryAvailable} {
		descs <- desc
	}
}

func (c *statusCollector) CollectWithStability(values chan<- metrics.Metric) {
	gauge := func(desc *metrics.Desc, value int64, labels ...string) {
		values <- metrics.NewLazyConstMetric(desc, metrics.GaugeValue, float64(value), labels...)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	r := c.server.report(ctx)
	gauge(buildInfo, 1, r.Version, r.KubernetesVersion)
	gauge(warnings, int64(len(r.Warnings)))
	for _, part := range r.Parts {
		var healthy int64
		if part.State == status.Ready {
			healthy = 1
		}
		gauge(partHealthy, healthy, part.Name)
	}
	if slices.ContainsFunc(r.Parts, func(p status.Part) bool { return p.Name == "workloads" }) {
		counts := map[health.Cause]int64{}
		for _, f := range r.Findings {
			counts[health.Cause(f.Cause)]++
		}
		for _, cause := range health.Causes {
			gauge(findings, counts[cause], string(cause))
		}
	}
	if r.Pods != nil {
		gauge(readyPods, int64(r.Pods.Ready))
	}
	for _, certificate := range r.Certificates {
		if !certificate.Expires.IsZero() {
			gauge(certificateExpiry, certificate.Expires.Unix(), certificate.Name)
		}
	}
	if r.Backups != nil && r.Backups.Count > 0 {
		gauge(lastBackup, r.Backups.Last.Unix())
	}
	if r.Disk != nil {
		gauge(diskFree, r.Disk.FreeBytes)
	}
	if r.Memory != nil && r.Memory.AvailableBytes > 0 {
		gauge(memoryAvailable, r.Memory.AvailableBytes)
	}
}
