//go:build !core

package bootstrap

import (
	"context"
	"log/slog"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/datastore/postgres"
)

func openPostgres(ctx context.Context, d config.Datastore, floor int64, log *slog.Logger) (datastore.Store, error) {
	return postgres.Open(ctx, d, floor, log)
}
