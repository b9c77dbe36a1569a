package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os/exec"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/agekey"
	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/backup/s3"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore/bootstrap"
	"github.com/lite/lite/pkg/install"
	"github.com/lite/lite/pkg/logging"
)

func restoreCommand() *cli.Command {
	return &cli.Command{
		Name:  "restore",
		Usage: "Replace the database, the keys and the manifests with those of a backup",
		Description: "The server must be stopped, and its pods are stopped first.\n" +
			"What is replaced is kept in the data directory, under replaced/.\n" +
			"On a blank machine, a backup with the configuration puts that back too, and installs and starts the service.\n" +
			"With --datastore-endpoint, the objects go into that PostgreSQL or etcd, which must be empty.",
		ArgsUsage: "FILE|s3://BUCKET/FOLDER",
		Flags: append(settingFlags(append([]string{
			"data-dir", "default-local-storage-path", "datastore-endpoint", "datastore-cafile", "datastore-certfile",
			"datastore-keyfile", "cluster-secret", "secrets-encryption",
		}, config.S3Settings...)...),
			switchFlag("dry-run", "check the archive and say what would happen; the server may be running"),
			&cli.StringFlag{Name: "identity", Aliases: []string{"i"}, TakesFile: true, Usage: "`FILE` of the age key that decrypts it"},
			&cli.BoolFlag{Name: "volumes", Value: true, Usage: "restore the volumes' data, if the backup has that"},
		),
		Action: restoreBackup,
	}
}

// restoration is one run of `lite restore`.
type restoration struct {
	*cli.Context
	cfg     config.Config
	archive *backup.Archive
	// replaces is set on a blank machine that takes the place, and the configuration file, of the backup's.
	replaces bool
}

func restoreBackup(c *cli.Context) error {
	if c.NArg() != 1 {
		return usageErrorf("give one backup: lite restore FILE, or s3://BUCKET/FOLDER; `lite backup list` shows those at hand")
	}
	if _, err := dataDir(c); err != nil {
		return err
	}
	// SQLite needs no other setting, so a broken one does not stand in its way.
	cfg, invalid := loadConfig(c)
	if invalid != nil && (cfg.Datastore.Shared() || strings.Contains(strings.ToLower(invalid.Error()), "endpoint")) {
		return invalid
	}
	cfg.Storage.Path = ownStorage(c, cfg)
	logging.CaptureUpstream(slog.DiscardHandler)
	ctx, r := untilSignal(c.Context), &restoration{Context: c, cfg: cfg}
	if err := r.open(ctx); err != nil {
		return err
	}
	defer r.archive.Close()
	if err := r.prepare(ctx); err != nil || c.Bool("dry-run") {
		return err
	}
	if err := r.restore(ctx); err != nil || !r.replaces {
		return err
	}
	if layout, err := install.Find(false); err != nil || layout.Config != r.cfg.File {
		return nil
	}
	self := exec.Command("/proc/self/exe", "install")
	self.Args[0], self.Stdout, self.Stderr = "lite", c.App.Writer, c.App.ErrWriter
	if self.Run() != nil {
		return errors.New("the site is restored, but does not run yet: mend that, and run `lite install`")
	}
	return nil
}

func (r *restoration) open(ctx context.Context) (err error) {
	dir, name := r.cfg.DataDir, r.Args().First()
	if err := dir.CheckFormat(); err != nil {
		return err
	}
	if _, held, err := dir.Holder(); err != nil {
		return err
	} else if held && !r.Bool("dry-run") {
		return fmt.Errorf("cannot restore while a server runs in %s: stop it, or pass --dry-run to see what would happen", dir)
	}
	identities := backup.OwnIdentities(dir)
	if r.IsSet("identity") {
		if identities, err = agekey.Read(r.String("identity")); err != nil {
			return usageErrorf("--identity: %v", err)
		}
	}
	if settings, isURL := s3.ParseURL(name, r.cfg.Backup.S3); isURL {
		r.archive, err = backup.OpenS3(ctx, settings, identities)
	} else {
		r.archive, err = backup.OpenFile(name, identities)
	}
	return err
}

// storage is empty if the volumes are to be left alone.
func (r *restoration) storage() string {
	if !r.Bool("volumes") {
		return ""
	}
	return r.cfg.Storage.Path
}

// prepare checks the archive, says what restoring it does, and stops the pods.
func (r *restoration) prepare(ctx context.Context) error {
	dir, dryRun, say := r.cfg.DataDir, r.Bool("dry-run"), lineWriter(r.App.Writer)
	if dryRun {
		copied, err := r.archive.Verify(ctx)
		if err != nil {
			return err
		}
		for _, warning := range copied.Warnings() {
			warn(r.Context, warning)
		}
	}
	preview, err := backup.Inspect(ctx, r.archive, dir, r.storage())
	if err != nil {
		return err
	}
	effects, err := restoreEffects(ctx, r.cfg, preview)
	if err != nil {
		return err
	}
	_, _ = fmt.Fprint(r.App.Writer, effects) // as in lineWriter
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
		return nil
	}
	if err := preview.PlaceConfig(); err != nil {
		return fmt.Errorf("putting the configuration back: %w", err)
	}
	if r.replaces = preview.Blank && slices.Contains(preview.Header.Config, r.cfg.File); r.replaces {
		// It says where the volumes and the objects go. What is wrong with it keeps only the service from starting.
		r.cfg, _ = loadConfig(r.Context)
		r.cfg.DataDir = dir
	}
	return nil
}

func (r *restoration) restore(ctx context.Context) (err error) {
	var restored backup.Restored
	var out strings.Builder
	if !r.cfg.Datastore.Shared() {
		restored, err = backup.Restore(ctx, r.archive, r.cfg.DataDir, r.storage())
	} else {
		var objects int
		restored, objects, err = bootstrap.Restore(ctx, r.archive, r.cfg, r.storage())
		fmt.Fprintf(&out, "Loaded %d objects into %s. Start the servers with that --datastore-endpoint and --cluster-secret.\n",
			objects, r.cfg.Datastore.Endpoint)
	}
	if errors.Is(err, datadir.ErrLocked) {
		return fmt.Errorf("cannot restore while a server runs: %w", err)
	}
	if err != nil {
		return err
	}
	for _, warning := range restored.Copy.Warnings() {
		warn(r.Context, warning)
	}
	fmt.Fprintf(&out, "Restored %s to its state of %s.\n", r.cfg.DataDir, timestamp(restored.Header.Created))
	if restored.Replaced != "" {
		fmt.Fprintf(&out, "What was there before is in %s.\n", restored.Replaced)
	}
	for _, original := range slices.Sorted(maps.Keys(restored.Unplaced)) {
		fmt.Fprintf(&out, "%s was left alone; its files of that time are in %s.\n", original, restored.Unplaced[original])
	}
	_, err = fmt.Fprint(r.App.Writer, out.String())
	return err
}
