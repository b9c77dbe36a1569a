package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/datastore/backup"
)

// datastoreCommands are the verbs that look after the datastore.
func datastoreCommands() []*cli.Command {
	return []*cli.Command{backupCommand(), restoreCommand(), secretsEncryptCommand()}
}

func byteSize(n int64) string { return humanize.IBytes(uint64(n)) }

// withStoppedStore opens the datastore of a directory in which no server runs.
func withStoppedStore(ctx context.Context, c *cli.Context, dir datadir.Dir, setup backup.Setup, use func(*datastore.Store) error) error {
	options := backup.StoreOptions(dir)
	options.Log = slog.New(slog.DiscardHandler)
	if endpoint := dir.SharedWith(); endpoint != "" {
		return datastore.NotSQLite(endpoint)
	}
	if !datastore.Exists(options) {
		return fmt.Errorf("%s holds no cluster: pass the --data-dir that the server uses", dir)
	}
	return dir.AsOwner(func() error { return useStore(ctx, c, dir, setup, options, use) })
}

func useStore(ctx context.Context, c *cli.Context, dir datadir.Dir, setup backup.Setup, options datastore.Options, use func(*datastore.Store) error) error {
	lock, err := dir.Lock()
	if err != nil {
		return err
	}
	defer func() { _ = lock.Unlock() }()
	if _, err := backup.Resume(dir); err != nil {
		return err
	}
	store, err := setup.Open(ctx, dir, options, false)
	if err != nil {
		return err
	}
	if recovery := store.Stats().Recovery; recovery != "" {
		warn(c, recovery)
	}
	return errors.Join(use(store), store.Close())
}

func warn(c *cli.Context, text string) { _, _ = fmt.Fprintln(c.App.ErrWriter, "lite: warning:", text) }
