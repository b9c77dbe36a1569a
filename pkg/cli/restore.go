package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore/bootstrap"
	"github.com/lite/lite/pkg/logging"
)

func restoreCommand() *cli.Command {
	return &cli.Command{
		Name:  "restore",
		Usage: "Replace the database, the keys and the manifests with those of a backup",
		Description: "The server must be stopped, and its pods are stopped first.\n" +
			"What is replaced is kept in the data directory, under replaced/.\n" +
			"With --datastore-endpoint, the objects go into that PostgreSQL or etcd, which must be empty.",
		ArgsUsage: "FILE",
		Flags: append(settingFlags("data-dir", "default-local-storage-path", "datastore-endpoint", "datastore-cafile", "datastore-certfile",
			"datastore-keyfile", "cluster-secret", "secrets-encryption"), &cli.BoolFlag{
			Name: "dry-run", Usage: "check the archive and say what would happen; the server may be running", DisableDefaultText: true,
		}),
		Action: restoreBackup,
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
	if invalid != nil && (cfg.Datastore.Shared() || strings.Contains(strings.ToLower(invalid.Error()), "endpoint")) {
		return invalid
	}
	logging.CaptureUpstream(slog.DiscardHandler)
	if err := prepareRestore(ctx, c, cfg, archive); err != nil || c.Bool("dry-run") {
		return err
	}
	if !cfg.Datastore.Shared() {
		restored, err = backup.Restore(ctx, archive, dir)
	} else {
		var objects int
		restored, objects, err = bootstrap.Restore(ctx, archive, cfg)
		fmt.Fprintf(&out, "Loaded %d objects into %s. Start the servers with that --datastore-endpoint and --cluster-secret.\n",
			objects, cfg.Datastore.Endpoint)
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

// prepareRestore checks the archive, says what restoring it does, and stops the pods.
func prepareRestore(ctx context.Context, c *cli.Context, cfg config.Config, archive string) error {
	dir, dryRun, say := cfg.DataDir, c.Bool("dry-run"), lineWriter(c.App.Writer)
	if err := dir.CheckFormat(); err != nil {
		return err
	}
	if _, held, err := dir.Holder(); err != nil {
		return err
	} else if held && !dryRun {
		return fmt.Errorf("cannot restore while a server runs in %s: stop it, or pass --dry-run to see what would happen", dir)
	}
	preview, err := backup.Inspect(ctx, archive, dir)
	if err != nil {
		return err
	}
	effects, err := restoreEffects(ctx, cfg, preview)
	if err != nil {
		return err
	}
	_, _ = fmt.Fprint(c.App.Writer, effects) // as in lineWriter
	switch pods := hasPods(dir); {
	case dryRun && pods:
		say("The node's pods would be stopped first.")
	case pods:
		// The backup's pods would otherwise start beside the present ones, on the same volumes.
		say("Stopping the node's pods.")
		if err := stopPods(ctx); err != nil {
			return fmt.Errorf("nothing was restored: %w", err)
		}
	}
	if dryRun {
		say("%s would go back to its state of %s. Nothing was changed.", dir, timestamp(preview.Header.Created))
	}
	return nil
}
