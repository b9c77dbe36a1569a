package server

import (
	"context"
	"net/http"
	"os"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/datastore/bootstrap"
	"github.com/lite/lite/pkg/datastore/encryption"
	"github.com/lite/lite/pkg/datastore/sqlite"
	"github.com/lite/lite/pkg/status"
)

func (s *server) startSQLite(ctx context.Context) (err error) {
	cfg, dir := s.cfg.Datastore, s.cfg.DataDir
	options := backup.StoreOptions(dir)
	options.Sync, options.History, options.Log = sqlite.Sync(cfg.Sync), cfg.History, s.log
	// The key comes first, so a kill in between leaves a cluster that is still new.
	if s.cfg.EncryptsNewCluster() && !sqlite.Exists(options) {
		if err := encryption.Create(encryption.Path(dir)); err != nil {
			return err
		}
	}
	if s.sqlite, err = s.backups.source.Open(ctx, dir, options, cfg.AutoRestore); err != nil {
		return err
	}
	s.store = s.sqlite
	s.parts.onStop(s.store.Close)
	if err := checkServiceCIDRs(ctx, s.store, s.cfg); err != nil {
		return err
	}
	if s.sqlite.Stats().Rewound {
		s.endPodsOfLostState(ctx)
	}
	s.own.HandleFunc("POST "+datastore.AcknowledgePath, s.serveAcknowledge)
	s.startBackups()
	s.runDatastore()
	return nil
}

func (s *server) serveAcknowledge(w http.ResponseWriter, _ *http.Request) {
	loss, err := s.sqlite.Acknowledge()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	if loss != "" {
		s.log.Info("a loss of writes was acknowledged", "loss", loss)
	}
	writeJSON(w, loss)
}

func (s *server) joinSharedStore(ctx context.Context) (err error) {
	file := s.cfg.DataDir.Waiting()
	defer func() { _ = os.Remove(file) }()
	if s.store, err = bootstrap.Join(ctx, s.cfg, s.log, func(cause error) {
		s.waiting(cause)
		_ = atomicfile.Write(file, []byte(cause.Error()), 0o600) // the log has it too
	}); err != nil {
		return err
	}
	s.parts.onStop(s.store.Close)
	if err := checkServiceCIDRs(ctx, s.store, s.cfg); err != nil {
		return err
	}
	for _, path := range []string{backup.CreatePath, backup.DownloadPath, datastore.AcknowledgePath} {
		s.own.HandleFunc("POST "+path, func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, datastore.NotSQLite(s.cfg.Datastore.Endpoint.String()).Error(), http.StatusConflict)
		})
	}
	s.runDatastore()
	if s.sharedKeys, err = bootstrap.Follow(s.cfg, s.store, s.log); err != nil {
		return err
	}
	s.parts.add("keys", partGrace).run(s.sharedKeys.Run)
	s.log.Info("using a shared datastore", "endpoint", s.cfg.Datastore.Endpoint.String())
	return nil
}

func (s *server) runDatastore() {
	s.parts.add("datastore", partGrace).run(s.store.Run)
	legacyregistry.CustomMustRegister(&datastoreCollector{store: s.store})
}

func (s *server) reportDatastore(_ context.Context, r *status.Report) (problems []string) {
	stats := s.store.Stats()
	if r.Datastore = &stats; stats.Problem != "" {
		problems = append(problems, "datastore: "+stats.Problem)
	}
	if stats.Loss != "" {
		problems = append(problems, status.LossProblem(stats.Loss))
	}
	if s.backups != nil {
		problems = append(problems, s.backups.problems()...)
	}
	return problems
}

func datastoreMetric(name, help string) *metrics.Desc {
	return metrics.NewDesc("lite_datastore_"+name, help, nil, nil, metrics.ALPHA, "")
}

var datastoreMetrics = []struct {
	desc  *metrics.Desc
	kind  metrics.ValueType
	value func(status.Datastore) int64
}{
	{datastoreMetric("size_bytes", "Size of the database file."), metrics.GaugeValue, func(s status.Datastore) int64 { return s.SizeBytes }},
	{datastoreMetric("wal_size_bytes", "Size of the write-ahead log."), metrics.GaugeValue, func(s status.Datastore) int64 { return s.WALBytes }},
	{datastoreMetric("revision", "The current revision."), metrics.GaugeValue, func(s status.Datastore) int64 { return s.Revision }},
	{datastoreMetric("compact_revision", "The oldest revision that can be read."), metrics.GaugeValue, func(s status.Datastore) int64 { return s.CompactRevision }},
	{datastoreMetric("compaction_lag_revisions", "Revisions that are past their time but still in the file."), metrics.GaugeValue, func(s status.Datastore) int64 { return s.CompactionLag }},
	{datastoreMetric("commits_total", "Transactions written. Concurrent requests share one."), metrics.CounterValue, func(s status.Datastore) int64 { return s.Commits }},
	{datastoreMetric("problems", "1 while writes, upkeep or scheduled backups are failing."), metrics.GaugeValue, func(s status.Datastore) int64 { return int64(min(1, len(s.Problem))) }},
	{datastoreMetric("unacknowledged_loss", "1 from a loss of writes until it is acknowledged."), metrics.GaugeValue,
		func(s status.Datastore) int64 { return int64(min(1, len(s.Loss))) }},
}

type datastoreCollector struct {
	metrics.BaseStableCollector
	store datastore.Store
}

func (c *datastoreCollector) DescribeWithStability(descs chan<- *metrics.Desc) {
	for _, m := range datastoreMetrics {
		descs <- m.desc
	}
}

func (c *datastoreCollector) CollectWithStability(values chan<- metrics.Metric) {
	stats := c.store.Stats()
	for _, m := range datastoreMetrics {
		values <- metrics.NewLazyConstMetric(m.desc, m.kind, float64(m.value(stats)))
	}
}
