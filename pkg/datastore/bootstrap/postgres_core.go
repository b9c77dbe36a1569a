//go:build core

package bootstrap

import (
	"context"
	"log/slog"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datastore"
)

func openPostgres(context.Context, config.Datastore, int64, *slog.Logger) (datastore.Store, error) {
	return nil, config.Errorf("datastore-endpoint: the core build has no PostgreSQL: use the full one, or etcd")
}
