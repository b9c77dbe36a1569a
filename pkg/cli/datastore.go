package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/datastore/sqlite"
)

// datastoreCommands are the verbs that look after the datastore.
func datastoreCommands() []*cli.Command {
	return []*cli.Command{backupCommand(), restoreCommand(), secretsEncryptCommand(), {
		Name:  "datastore",
		Usage: "Look after the database",
		Subcommands: []*cli.Command{{
			Name:        "acknowledge",
			Usage:       "Clear the notice of lost writes, which keeps lite degraded",
			Description: "The server may be running or stopped.",
			Flags:       settingFlags("data-dir"),
			Action:      acknowledgeLoss,
		}, replaceKeysCommand()},
	}, postStopCommand()}
}

func acknowledgeLoss(c *cli.Context) error {
	dir, err := dataDir(c)
	if err != nil {
		return err
	}
	var loss string
	ctx := untilSignal(c.Context)
	client, err := admin.Connect(dir)
	if errors.Is(err, admin.ErrNotRunning) {
		err = withStoppedStore(ctx, c, dir, func(store *sqlite.Store) (err error) {
			loss, err = store.Acknowledge()
			return err
		})
	} else if err == nil {
		err = client.Call(ctx, http.MethodPost, datastore.AcknowledgePath, nil, &loss)
	}
	switch {
	case err != nil:
	case loss == "":
		_, err = fmt.Fprintln(c.App.Writer, "No loss of writes is on record.")
	default:
		_, err = fmt.Fprintf(c.App.Writer, "Acknowledged: %s.\n", loss)
	}
	return err
}

func byteSize(n int64) string { return humanize.IBytes(uint64(n)) }

// withStoppedStore opens the datastore of a directory in which no server runs.
func withStoppedStore(ctx context.Context, c *cli.Context, dir datadir.Dir, use func(*sqlite.Store) error) error {
	return withStoppedDir(dir, func() error {
		if err := backup.CheckNoMigration(ctx, dir); err != nil {
			return err
		}
		options := backup.StoreOptions(dir)
		options.Log = slog.New(slog.DiscardHandler)
		store, err := backup.LastSetup(dir).Open(ctx, dir, options, false)
		if err != nil {
			return err
		}
		if recovery := store.Stats().Recovery; recovery != "" {
			warn(c, recovery)
		}
		return errors.Join(use(store), store.Close())
	})
}

// withStoppedSource is withStoppedStore for a backup, which leaves the database as it is.
func withStoppedSource(ctx context.Context, dir datadir.Dir, use func(backup.Source) error) error {
	return withStoppedDir(dir, func() error {
		setup := backup.LastSetup(dir)
		store, err := setup.OpenReadOnly(ctx, dir)
		if err != nil {
			return err
		}
		return errors.Join(use(backup.Source{DataDir: dir, Store: store, Setup: setup}), store.Close())
	})
}

func withStoppedDir(dir datadir.Dir, work func() error) error {
	if endpoint := dir.SharedWith(); endpoint != "" {
		return datastore.NotSQLite(endpoint)
	}
	if !sqlite.Exists(backup.StoreOptions(dir)) {
		return fmt.Errorf("%s holds no cluster: pass the --data-dir that the server uses", dir)
	}
	return withLock(dir, work)
}

// withLock works in a stopped server's directory as its owner, once any interrupted restore is finished.
func withLock(dir datadir.Dir, work func() error) error {
	return dir.AsOwner(func() error {
		lock, err := dir.Lock()
		if err != nil {
			return err
		}
		defer func() { _ = lock.Unlock() }()
		if _, err := backup.Resume(dir); err != nil {
			return err
		}
		return work()
	})
}

func warn(c *cli.Context, text string) { _, _ = fmt.Fprintln(c.App.ErrWriter, "lite: warning:", text) }
