package cli

import (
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
	"github.com/lite/lite/pkg/datadir"
)

func backupCommand() *cli.Command {
	return &cli.Command{
		Name:  "backup",
		Usage: "Take and list backups",
		Subcommands: []*cli.Command{{
			Name:        "create",
			Usage:       "Write one archive of the database, the keys and the manifests",
			Description: "The server may be running or stopped. The archive holds the cluster's keys, and no volume data.",
			Flags: append(settingFlags("data-dir"), &cli.StringFlag{
				Name: "output", Aliases: []string{"o"}, TakesFile: true,
				Usage: "write to `FILE`, or - for standard output", DefaultText: "the server's backup directory",
			}),
			Action: createBackup,
		}, {
			Name:   "list",
			Usage:  "List the backups in the backup directory, oldest first",
			Flags:  append(settingFlags("data-dir", "backup-dir"), outputFlag()),
			Action: listBackups,
		}},
	}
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
		entry, err = takeBackup(ctx, dir, archive, scratch, progress)
		return err
	}
	switch {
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
	if output != "-" {
		_, err = fmt.Fprintln(c.App.Writer, entry.Path)
	}
	return err
}

// takeBackup writes to archive, or to the backup directory if that is nil. It
// asks the server if one runs.
func takeBackup(ctx context.Context, dir datadir.Dir, archive io.Writer, scratch string,
	progress backup.Progress) (entry backup.Entry, err error) {
	client, err := admin.Connect(dir)
	if errors.Is(err, admin.ErrNotRunning) {
		err = withStoppedSource(ctx, dir, func(source backup.Source) (err error) {
			if archive == nil {
				entry, err = source.Create(ctx, backup.Manual, progress)
				return err
			}
			capture, err := source.Capture(ctx, scratch, progress)
			if err != nil {
				return err
			}
			entry.Header = capture.Header
			return capture.Write(ctx, archive, progress)
		})
		return entry, err
	}
	if err != nil {
		return entry, err
	}
	if archive == nil {
		return askForBackup(ctx, client, dir, backup.CreatePath, io.Discard, progress)
	}
	return askForBackup(ctx, client, dir, backup.DownloadPath, archive, progress)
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
	list, err := setup.List(cfg.DataDir)
	if err != nil {
		return err
	}
	if len(list) == 0 && !wantsJSON(c) {
		_, err := fmt.Fprintf(c.App.ErrWriter, "No backups in %s\n", setup.Dir(cfg.DataDir))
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
