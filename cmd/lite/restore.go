package main

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore/backup"
	"github.com/lite/lite/pkg/datastore/shared"
	"github.com/lite/lite/pkg/logging"
)

func restoreCommand() *cli.Command {
	return &cli.Command{
		Name:  "restore",
		Usage: "Replace the database, the keys and the manifests with those of a backup",
		Description: "The server must be stopped. What is replaced is kept in the data directory, under replaced/.\n" +
			"With --datastore-endpoint, the objects go into that PostgreSQL or etcd, which must be empty.",
		ArgsUsage: "FILE",
		Flags:     settingFlags("data-dir", "datastore-endpoint", "datastore-cafile", "datastore-certfile", "datastore-keyfile", "cluster-secret", "secrets-encryption"),
		Action:    restoreBackup,
	}
}

func restoreBackup(c *cli.Context) error {
	if c.NArg() != 1 {
		return usageErrorf("give one archive: lite restore FILE; `lite backup list` shows those at hand")
	}
	dir, err := dataDir(c)
	if err != nil {
		return err
	}
	var restored backup.Restored
	var out strings.Builder
	ctx, archive := untilSignal(c.Context), c.Args().First()
	// SQLite needs no other setting, so a broken one does not stand in its way.
	cfg, invalid := loadConfig(c)
	switch {
	case invalid != nil && (cfg.Datastore.Shared() || strings.Contains(strings.ToLower(invalid.Error()), "endpoint")):
		return invalid
	case !cfg.Datastore.Shared():
		restored, err = backup.Restore(ctx, archive, dir)
	default:
		logging.CaptureUpstream(slog.DiscardHandler)
		var objects int
		restored, objects, err = shared.Restore(ctx, archive, cfg)
		fmt.Fprintf(&out, "Loaded %d objects into %s. Start the servers with that --datastore-endpoint and --cluster-secret.\n", objects, cfg.Datastore.Endpoint)
	}
	if errors.Is(err, datadir.ErrLocked) {
		return fmt.Errorf("cannot restore while a server runs: %w", err)
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(&out, "Restored %s to its state of %s.\n", dir, timestamp(restored.Header.Created))
	if restored.Replaced != "" {
		fmt.Fprintf(&out, "What was there before is in %s.\n", restored.Replaced)
	}
	for _, original := range slices.Sorted(maps.Keys(restored.Unplaced)) {
		fmt.Fprintf(&out, "%s was left alone; its files of that time are in %s.\n", original, restored.Unplaced[original])
	}
	_, err = fmt.Fprint(c.App.Writer, out.String())
	return err
}
