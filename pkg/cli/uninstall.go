package cli

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/install"
)

func uninstallCommand() *cli.Command {
	return &cli.Command{
		Name:  "uninstall",
		Usage: "Stop and remove the systemd service and any pods, and keep the data",
		Flags: []cli.Flag{
			userFlag(),
			&cli.BoolFlag{
				Name: "purge", Usage: "also delete the settings and the data directory, with the manifests, volumes and backups in it",
			},
		},
		Action: func(c *cli.Context) error {
			layout, err := findLayout(c)
			// With no systemd there is no service, but there may be the pods of a server that ran without one.
			if errors.Is(err, install.ErrNoSystemd) && !c.Bool("purge") {
				if found, err := removeNode(c); found || err != nil {
					return err
				}
			}
			if err != nil {
				return err
			}
			return layout.Uninstall(c.Bool("purge"), lineWriter(c.App.Writer))
		},
	}
}
