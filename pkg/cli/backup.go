package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/backup/s3"
	"github.com/lite/lite/pkg/datadir"
)

func backupCommand() *cli.Command {
	return &cli.Command{
		Name:  "backup",
		Usage: "Take and list backups",
		Subcommands: []*cli.Command{{
			Name:        "create",
			Usage:       "Write one archive of the database, the keys and the manifests",
			Description: "The server may be running or stopped. The archive holds the cluster's keys.",
			Flags: append(settingFlags("data-dir"), &cli.StringFlag{
				Name: "output", Aliases: []string{"o"}, TakesFile: true,
				Usage: "write to `FILE`, or - for standard output", DefaultText: "the server's backup directory",
			},
				switchFlag("volumes", "add this node's volumes, the images directory and the configuration"),
				switchFlag("s3", "send it to the server's S3 now, with what its scheduled backups there hold"),
			),
			Action: createBackup,
		}, {
			Name:   "list",
			Usage:  "List the backups in the backup directory, oldest first",
			Flags:  append(settingFlags("data-dir", "backup-dir"), switchFlag("s3", "list those in the server's S3 instead"), outputFlag()),
			Action: listBackups,
		}},
	}
}

func switchFlag(name, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
}

func createBackup(c *cli.Context) error {
	dir, err := dataDir(c)
	if err != nil {
		return err
	}
	ctx, output := untilSignal(c.Context), c.String("output")
	progress, clearProgress := progressLine("Backing up")
	var entry backup.Entry
	take := func(archive io.Writer, scratch string) (err error) {
		defer clearProgress()
		entry, err = takeBackup(ctx, c, dir, archive, scratch, progress)
		return err
	}
	switch {
	case c.Bool("s3") && (c.IsSet("output") || c.IsSet("volumes")):
		return usageErrorf("--s3 goes by the server's settings, such as etcd-s3-volumes: leave out --output and --volumes")
	case !c.IsSet("output"):
		err = take(nil, "")
	case output == "":
		return usageErrorf("--output is empty: give a file, or - for standard output")
	case output != "-":
		err = backup.WriteFile(output, func(w io.Writer) error { return take(w, filepath.Dir(output)) })
		entry.Path = output
	case term.IsTerminal(int(os.Stdout.Fd())):
		return usageErrorf("standard output is a terminal: redirect it, or give --output a file")
	default:
		err = take(c.App.Writer, "")
	}
	if err != nil {
		return err
	}
	for _, skipped := range entry.Skipped {
		warn(c, "not in the backup: "+skipped)
	}
	for _, warning := range entry.Copy.Warnings() {
		warn(c, warning)
	}
	if c.Bool("s3") {
		lineWriter(c.App.ErrWriter)("Sent %s for a backup of %s.", byteSize(entry.SentBytes), byteSize(entry.SizeBytes))
	} else if entry.Encrypted && !strings.HasSuffix(entry.Path, backup.EncryptedSuffix) {
		lineWriter(c.App.ErrWriter)("It is encrypted to backup-recipient, so `lite restore` needs --identity.")
	}
	if output != "-" {
		_, err = fmt.Fprintln(c.App.Writer, entry.Path)
	}
	return err
}

// takeBackup writes to archive, or to the backup directory if that is nil. It
// asks the server if one runs.
func takeBackup(ctx context.Context, c *cli.Context, dir datadir.Dir, archive io.Writer, scratch string,
	progress backup.Progress) (entry backup.Entry, err error) {
	content, query := backup.ClusterOnly, ""
	if c.Bool("volumes") {
		content, query = backup.WithVolumes, "?"+backup.VolumesQuery
	}
	switch client, err := admin.Connect(dir); {
	case errors.Is(err, admin.ErrNotRunning):
	case err != nil:
		return entry, err
	case c.Bool("s3"):
		return askForBackup(ctx, client, dir, backup.UploadPath, io.Discard, progress)
	case archive == nil:
		return askForBackup(ctx, client, dir, backup.CreatePath+query, io.Discard, progress)
	default:
		return askForBackup(ctx, client, dir, backup.DownloadPath+query, archive, progress)
	}
	if endpoint := dir.SharedWith(); endpoint != "" {
		return entry, fmt.Errorf("the cluster is in %s, which only a running server backs up: start one", endpoint)
	}
	cfg, invalid := loadConfig(c)
	err = withStoppedSource(ctx, dir, func(source backup.Source) (err error) {
		// A key that has been configured since the last start counts too.
		if len(cfg.Backup.Recipients) > 0 {
			source.Recipients = cfg.Backup.Recipients
		}
		switch {
		case c.Bool("s3") && (invalid != nil || !cfg.Backup.S3.Enabled):
			return cmp.Or(invalid, backup.ErrNoS3)
		case c.Bool("s3"):
			entry, err = source.Upload(ctx, backup.Upload{S3: cfg.Backup.S3, Kind: backup.Manual, Progress: progress})
			return err
		case archive == nil:
			entry, err = source.Create(ctx, backup.Manual, content, progress)
			return err
		}
		capture, err := source.Capture(ctx, scratch, content, progress)
		if err != nil {
			return err
		}
		err = capture.Write(ctx, archive, progress)
		entry = capture.Entry()
		return err
	})
	return entry, err
}

func askForBackup(ctx context.Context, client *admin.Client, dir datadir.Dir, path string, archive io.Writer,
	progress backup.Progress) (entry backup.Entry, err error) {
	answer, err := client.Open(ctx, http.MethodPost, path, nil)
	if errors.As(err, new(admin.Refusal)) {
		return entry, err
	} else if err != nil {
		return entry, fmt.Errorf("asking the lite that has %s: %w: try again once `lite status` says that it is ready or down", dir, err)
	}
	defer func() { _ = answer.Close() }()
	return backup.Receive(answer, archive, progress)
}

// progressLine shows a percentage if standard error is a terminal.
func progressLine(label string) (show backup.Progress, erase func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return func(float64) {}, func() {}
	}
	shown := -1
	return func(done float64) {
		if percent := int(100 * done); percent > shown {
			shown = percent
			fmt.Fprintf(os.Stderr, "\r%s: %d%%", label, percent)
		}
	}, func() { fmt.Fprint(os.Stderr, "\r\x1b[K") }
}

func listBackups(c *cli.Context) error {
	cfg, err := loadConfig(c)
	if err != nil {
		return err
	}
	// A directory that the server got as a flag is in no configuration file.
	setup := backup.LastSetup(cfg.DataDir)
	if c.IsSet("backup-dir") || cfg.Datastore.BackupDir != cfg.DataDir.Backups() {
		setup.BackupDir = cfg.Datastore.BackupDir
	}
	var list []backup.Entry
	place := setup.Dir(cfg.DataDir)
	switch {
	case !c.Bool("s3"):
		list, err = setup.List(cfg.DataDir)
	case cfg.Backup.S3.Enabled:
		place = s3.URL(cfg.Backup.S3, backup.RemoteDir(cfg.DataDir))
		list, err = backup.ListUploads(untilSignal(c.Context), cfg.Backup.S3, cfg.DataDir)
	default:
		err = backup.ErrNoS3
	}
	if err != nil {
		return err
	}
	if len(list) == 0 && !wantsJSON(c) {
		_, err := fmt.Fprintf(c.App.ErrWriter, "No backups in %s\n", place)
		return err
	}
	return printResult(c, list, func(out *strings.Builder) {
		rows := []string{"SEQUENCE\tCREATED\tKIND\tVERSION\tSIZE\tFILE"}
		for _, e := range list {
			about := fmt.Sprintf("%s\t%s\t%s", timestamp(e.Created), e.Kind, e.Version)
			if e.Problem != "" {
				about = "-\tunusable\t-"
				warn(c, e.Path+": "+e.Problem)
			}
			rows = append(rows, fmt.Sprintf("%d\t%s\t%s\t%s", e.Sequence, about, byteSize(e.SizeBytes), e.Path))
		}
		writeColumns(out, rows)
	})
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
