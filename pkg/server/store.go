package server

import (
	"context"
	"log/slog"
	"net/http"
	"os"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/datastore/bootstrap"
	"github.com/lite/lite/pkg/datastore/encryption"
	"github.com/lite/lite/pkg/datastore/etcdapi"
	"github.com/lite/lite/pkg/datastore/sqlite"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/status"
)

// store is an open datastore.
type store struct {
	datastore.Store
	// sqlite is the same store, if it is that. Any other has sharedKeys.
	sqlite     *sqlite.Store
	sharedKeys *bootstrap.Keys
	// ping is nil for a store on the network, which no restart mends.
	ping func(context.Context) error
}

// local is nil unless only this process uses the store.
func (s store) local() *etcdapi.Server {
	if s.sqlite == nil {
		return nil
	}
	return s.sqlite.Server
}

// openSQLite calls rewound if the database has gone back in time.
func openSQLite(
	ctx context.Context, m *lifecycle.Manager, cfg config.Config, backups *backup.Scheduler, rewound func(context.Context, *slog.Logger),
) (store, error) {
	m.Begin("datastore")
	options := backup.StoreOptions(cfg.DataDir)
	options.Sync, options.History, options.Log = sqlite.Sync(cfg.Datastore.Sync), cfg.Datastore.History, m.Log
	// The key comes first, so a kill in between leaves a cluster that is still new.
	if cfg.EncryptsNewCluster() && !sqlite.Exists(options) {
		if err := encryption.Create(encryption.Path(cfg.DataDir)); err != nil {
			return store{}, err
		}
	}
	db, err := backups.Open(ctx, options)
	if err != nil {
		return store{}, err
	}
	if err := runStore(ctx, m, cfg, db); err != nil {
		return store{}, err
	}
	if db.Stats().Rewound {
		rewound(ctx, m.Log)
	}
	m.Routes.HandleFunc("POST "+datastore.AcknowledgePath, func(w http.ResponseWriter, _ *http.Request) {
		loss, err := db.Acknowledge()
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		if loss != "" {
			m.Log.Info("a loss of writes was acknowledged", "loss", loss)
		}
		admin.WriteJSON(w, loss)
	})
	backups.Start(m, db)
	return store{Store: db, sqlite: db, ping: db.Ping}, nil
}

func joinSharedStore(ctx context.Context, m *lifecycle.Manager, cfg config.Config, backups *backup.Scheduler) (store, error) {
	m.Begin("datastore")
	file, endpoint := cfg.DataDir.Waiting(), cfg.Datastore.Endpoint.String()
	defer func() { _ = os.Remove(file) }()
	shared, err := bootstrap.Join(ctx, cfg, m.Log, func(cause error) {
		m.Waiting(cause)
		_ = atomicfile.Write(file, []byte(cause.Error()), 0o600) // the log has it too
	})
	if err != nil {
		return store{}, err
	}
	if err := runStore(ctx, m, cfg, shared); err != nil {
		return store{}, err
	}
	m.Routes.HandleFunc("POST "+datastore.AcknowledgePath, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, datastore.NotSQLite(endpoint).Error(), http.StatusConflict)
	})
	backups.Start(m, backup.Shared{Store: shared})
	keys, err := bootstrap.Follow(cfg, shared, m.Log)
	if err != nil {
		return store{}, err
	}
	m.Go("keys", keys.Run)
	m.Log.Info("using a shared datastore", "endpoint", endpoint)
	return store{Store: shared, sharedKeys: keys}, nil
}

// runStore takes over a store that has just been opened.
func runStore(ctx context.Context, m *lifecycle.Manager, cfg config.Config, s datastore.Store) error {
	m.Defer(s.Close)
	if err := checkServiceCIDRs(ctx, s, cfg); err != nil {
		return err
	}
	m.Go("datastore", s.Run)
	registerStoreMetrics(s)
	m.AddCheck(func(_ context.Context, r *status.Report) (problems []string) {
		r.Datastore = new(s.Stats())
		if r.Datastore.Problem != "" {
			problems = append(problems, "datastore: "+r.Datastore.Problem)
		}
		if r.Datastore.Loss != "" {
			problems = append(problems, status.LossProblem(r.Datastore.Loss))
		}
		return problems
	})
	return nil
}
