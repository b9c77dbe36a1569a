package main

import (
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/install"
	"github.com/lite/lite/pkg/logging"
	"github.com/lite/lite/pkg/server"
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
			if server.Check(cfg, problems); problems.Err() == nil && !layout.User {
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
	return plan.Apply(lineWriter(c.App.Writer))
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
