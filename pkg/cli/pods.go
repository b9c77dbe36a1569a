//go:build linux && !core

package cli

import (
	"net/http"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/node/quiesce"
)

func podsCommand() *cli.Command {
	return &cli.Command{
		Name:  "pods",
		Usage: "Stop this node's pods before the power goes, or start them again",
		Subcommands: []*cli.Command{{
			Name:  "stop",
			Usage: "Stop them as a shutdown does, with their preStop hooks and grace periods",
			Description: "It returns once what they wrote is on disk.\n" +
				"They stay stopped until `lite pods start`, a restart of lite, or a reboot.",
			Flags: settingFlags("data-dir"),
			Action: func(c *cli.Context) error {
				var stopped int
				err := callNode(c, http.MethodPost, quiesce.StopPath, &stopped)
				if err == nil {
					lineWriter(c.App.Writer)("Stopped %s. `lite pods start` starts them again.", english.Plural(stopped, "pod", ""))
				}
				return err
			},
		}, {
			Name: "start", Usage: "Let them start again", Flags: settingFlags("data-dir"),
			Action: func(c *cli.Context) error { return callNode(c, http.MethodPost, quiesce.StartPath, nil) },
		}},
	}
}
