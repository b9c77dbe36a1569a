package server

import (
	"context"
	"slices"
	"time"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/health"
	"github.com/lite/lite/pkg/status"
)

// collector gives metrics at no cost until they are asked for.
type collector struct {
	metrics.BaseStableCollector
	descs   []*metrics.Desc
	collect func(values chan<- metrics.Metric)
}

func (c *collector) DescribeWithStability(descs chan<- *metrics.Desc) {
	for _, desc := range c.descs {
		descs <- desc
	}
}

func (c *collector) CollectWithStability(values chan<- metrics.Metric) { c.collect(values) }

// metric adds one, and returns what sends a value of it.
func (c *collector) metric(kind metrics.ValueType, name, help string, labels ...string) func(chan<- metrics.Metric, int64, ...string) {
	desc := metrics.NewDesc("lite_"+name, help, labels, nil, metrics.ALPHA, "")
	c.descs = append(c.descs, desc)
	return func(values chan<- metrics.Metric, value int64, labels ...string) {
		values <- metrics.NewLazyConstMetric(desc, kind, float64(value), labels...)
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

const gauge, counter = metrics.GaugeValue, metrics.CounterValue

func registerStoreMetrics(store datastore.Store) {
	c := &collector{}
	size := c.metric(gauge, "datastore_size_bytes", "Size of the database file.")
	wal := c.metric(gauge, "datastore_wal_size_bytes", "Size of the write-ahead log.")
	revision := c.metric(gauge, "datastore_revision", "The current revision.")
	compacted := c.metric(gauge, "datastore_compact_revision", "The oldest revision that can be read.")
	lag := c.metric(gauge, "datastore_compaction_lag_revisions", "Revisions that are past their time but still in the file.")
	commits := c.metric(counter, "datastore_commits_total", "Transactions written. Concurrent requests share one.")
	problems := c.metric(gauge, "datastore_problems", "1 while writes, upkeep or scheduled backups are failing.")
	loss := c.metric(gauge, "datastore_unacknowledged_loss", "1 from a loss of writes until it is acknowledged.")
	c.collect = func(to chan<- metrics.Metric) {
		s := store.Stats()
		size(to, s.SizeBytes)
		wal(to, s.WALBytes)
		revision(to, s.Revision)
		compacted(to, s.CompactRevision)
		lag(to, s.CompactionLag)
		commits(to, s.Commits)
		problems(to, oneIf(s.Problem != ""))
		loss(to, oneIf(s.Loss != ""))
	}
	legacyregistry.CustomMustRegister(c)
}

// registerStatusMetrics gives the figures of `lite status`.
func registerStatusMetrics(report func(context.Context) status.Report) {
	c := &collector{}
	buildInfo := c.metric(gauge, "build_info", "1, with the versions as labels.", "version", "kubernetes_version")
	partHealthy := c.metric(gauge, "part_healthy", "1 if the part has started and has no problem.", "part")
	warnings := c.metric(gauge, "warnings", "The number of warnings in `lite status`.")
	findings := c.metric(gauge, "findings", "What keeps the site from working. Absent with no real node.", "cause")
	readyPods := c.metric(gauge, "pods_ready", "The pods that are ready, on nodes that are.")
	expiry := c.metric(gauge, "certificate_expiry_timestamp_seconds", "When a certificate expires. Absent if it never does.", "name")
	lastUpload := c.metric(gauge, "backup_s3_last_timestamp_seconds", "When the newest backup in S3 was taken. Absent if there is none.")
	lastBackup := c.metric(gauge, "backup_last_timestamp_seconds", "When the newest backup was taken. Absent if there is none.")
	diskFree := c.metric(gauge, "disk_free_bytes", "Free space on the datastore's file system.")
	memoryAvailable := c.metric(gauge, "memory_available_bytes", "The machine's memory or the cgroup's limit, whichever is lower.")
	c.collect = func(to chan<- metrics.Metric) {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		r := report(ctx)
		buildInfo(to, 1, r.Version, r.KubernetesVersion)
		warnings(to, int64(len(r.Warnings)))
		for _, part := range r.Parts {
			partHealthy(to, oneIf(part.State == status.Ready), part.Name)
		}
		if slices.ContainsFunc(r.Parts, func(p status.Part) bool { return p.Name == health.Part }) {
			counts := map[string]int64{}
			for _, f := range r.Findings {
				counts[f.Cause]++
			}
			for _, cause := range health.Causes {
				findings(to, counts[string(cause)], string(cause))
			}
		}
		if r.Pods != nil {
			readyPods(to, int64(r.Pods.Ready))
		}
		for _, certificate := range r.Certificates {
			if !certificate.Expires.IsZero() {
				expiry(to, certificate.Expires.Unix(), certificate.Name)
			}
		}
		if r.Backups != nil && r.Backups.S3 != nil && !r.Backups.S3.Last.IsZero() {
			lastUpload(to, r.Backups.S3.Last.Unix())
		}
		if r.Backups != nil && r.Backups.Count > 0 {
			lastBackup(to, r.Backups.Last.Unix())
		}
		if r.Disk != nil {
			diskFree(to, r.Disk.FreeBytes)
		}
		if r.Memory != nil && r.Memory.AvailableBytes > 0 {
			memoryAvailable(to, r.Memory.AvailableBytes)
		}
	}
	legacyregistry.CustomMustRegister(c)
}
