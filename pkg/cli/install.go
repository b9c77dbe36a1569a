package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore/sqlite"
	"github.com/lite/lite/pkg/install"
	"github.com/lite/lite/pkg/lastrun"
	"github.com/lite/lite/pkg/logging"
	"github.com/lite/lite/pkg/server"
	"github.com/lite/lite/pkg/version"
)

func installCommand() *cli.Command {
	flags := append([]cli.Flag{
		userFlag(),
		&cli.StringFlag{Name: "config", Aliases: []string{"c"}, Usage: "copy the settings of this configuration `FILE`"},
	}, settingFlags()[1:]...) // all but the server's --config
	return &cli.Command{
		Name:  "install",
		Usage: "Install or upgrade lite as a systemd service, and start it",
		Description: "Copies this binary, writes the unit, and saves the flags in the service's configuration file.\n" +
			"Earlier settings stay, so run it again to upgrade, to change one, or after editing that file.",
		Flags:  flags,
		Action: installService,
	}
}

func installService(c *cli.Context) error {
	layout, err := findLayout(c)
	if err != nil {
		return err
	}
	plan, err := layout.Prepare(install.Request{
		Flags: sources(c).Flags, File: c.String("config"),
		Check: func(cfg config.Config, problems *config.Problems) {
			server.Check(cfg, problems)
			if problems.Err() == nil && !layout.User {
				problems.Add("node", server.CheckHost(cfg))
			}
		},
	})
	if err != nil {
		return err
	}
	warn := lineWriter(os.Stderr)
	for _, warning := range plan.Warnings {
		warn("warning: %s", warning)
	}
	for _, setting := range config.Settings() {
		if os.Getenv(setting.EnvVar()) != "" && !c.IsSet(setting.Name) {
			warn("warning: the service does not see %s: pass --%s", setting.EnvVar(), setting.Name)
		}
	}
	if err := backUpForUpgrade(c, plan.Config.DataDir); err != nil {
		return err
	}
	return plan.Apply(lineWriter(c.App.Writer))
}

// backUpForUpgrade runs while another version is still installed, so that a failure leaves that one in place.
func backUpForUpgrade(c *cli.Context, dir datadir.Dir) error {
	last := backup.LastSetup(dir).Version
	if last == "" || last == version.Lite() || !sqlite.Exists(backup.StoreOptions(dir)) {
		return nil
	}
	var taken backup.Entry
	client, err := admin.Connect(dir)
	if errors.Is(err, admin.ErrNotRunning) {
		err = withStoppedSource(c.Context, dir, func(source backup.Source) (err error) {
			if c.IsSet("backup-dir") {
				return nil // The start takes it, once that directory is the service's.
			}
			taken, err = source.CreateForUpgrade(c.Context, nil)
			return err
		})
	} else if err == nil {
		defer client.Close()
		taken, err = askForBackup(c.Context, client, dir, backup.CreatePath+"?"+backup.UpgradeQuery, io.Discard, func(float64) {})
	}
	if _, damaged := errors.AsType[*sqlite.DamageError](err); err != nil && !damaged {
		return fmt.Errorf("lite %s stays as it is, because its data could not be backed up: %w\n"+
			"Mend that and run this again, or stop the service and pass another --backup-dir", last, err)
	}
	if taken.Path != "" {
		lineWriter(c.App.Writer)("backed up the data of lite %s to %s", last, taken.Path)
	}
	return nil
}

// postStopCommand is the units' ExecStopPost.
func postStopCommand() *cli.Command {
	return &cli.Command{Name: "post-stop", Hidden: true, Flags: settingFlags("data-dir"), Action: func(c *cli.Context) error {
		dir, err := dataDir(c)
		if _, held, _ := dir.Holder(); err == nil && !held {
			err = dir.AsOwner(func() error { return lastrun.Conclude(dir, os.Getenv("SERVICE_RESULT"), os.Getenv("EXIT_STATUS")) })
		}
		// A failure here would hide the server's own from systemd.
		if err != nil && os.Getenv("SERVICE_RESULT") != "exit-code" {
			warn(c, "cannot record how the server ended: "+err.Error())
		}
		return nil
	}}
}

func findLayout(c *cli.Context) (install.Layout, error) {
	logging.CaptureUpstream(slog.DiscardHandler)
	layout, err := install.Find(c.Bool("user"))
	layout.RemoveNode = func() error {
		_, err := removeNode(c)
		return err
	}
	return layout, err
}

func userFlag() cli.Flag {
	return &cli.BoolFlag{Name: "user", Usage: "your own service, which needs no root, in place of the system's"}
}

// lineWriter ignores errors: a closed pipe is no reason to stop halfway through.
func lineWriter(w io.Writer) func(format string, args ...any) {
	return func(format string, args ...any) { _, _ = fmt.Fprintf(w, format+"\n", args...) }
}
