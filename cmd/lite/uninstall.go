package main

import (
	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/install"
)

func uninstallCommand() *cli.Command {
	return &cli.Command{
		Name:  "uninstall",
		Usage: "Stop and remove the systemd service, and keep its data",
		Flags: []cli.Flag{
			userFlag(),
			&cli.BoolFlag{Name: "purge", Usage: "also delete the settings and the data directory, with the manifests and backups in it"},
		},
		Action: func(c *cli.Context) error {
			layout, err := install.Find(c.Bool("user"))
			if err != nil {
				return err
			}
			return layout.Uninstall(c.Bool("purge"), lineWriter(c.App.Writer))
		},
	}
}
