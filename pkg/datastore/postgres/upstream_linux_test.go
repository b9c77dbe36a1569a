package postgres

import (
	"crypto/rand"
	"database/sql"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/lite/lite/pkg/config"
	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/storagesuite"
	"github.com/lite/lite/test/harness/stores"
)

func TestUpstream(t *testing.T) {
	// Each test gets a schema in the database that initdb made, which is much quicker than a database of its own.
	endpoint := strings.TrimSuffix(stores.Postgres(t, stores.Options{}).Start().Endpoint, "/lite") + "/postgres"
	db := h.Must(sql.Open("pgx", endpoint))
	t.Cleanup(func() { _ = db.Close() })

	storagesuite.Run(t, func(t *testing.T) storagesuite.Store {
		schema := "test_" + strings.ToLower(rand.Text())
		if _, err := db.ExecContext(t.Context(), "CREATE SCHEMA "+schema); err != nil {
			t.Fatal(err)
		}
		settings := config.Datastore{Endpoint: config.Endpoint(endpoint + "?search_path=" + schema), History: time.Hour}
		store, err := open(t.Context(), settings, 0, slog.New(slog.DiscardHandler), time.Second)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = store.Close() })
		return store
	})
}
