package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/manifest/chart"
)

// manifestsCommands are the verbs that look after the manifests directory.
func manifestsCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "manifests",
		Usage: "Inspect the manifests directory, and try out changes to it",
		Subcommands: slices.Concat([]*cli.Command{
			manifestsListCommand(), manifestsDiffCommand(), manifestsCheckCommand(), manifestsPruneCommand(),
		}, fleetCommands(), []*cli.Command{{
			Name: "chart-crds", Usage: "Print the CRDs of HelmChart and HelmChartConfig, for a cluster whose manifests have no chart",
			Action: func(c *cli.Context) error {
				_, err := fmt.Fprint(c.App.Writer, chart.CRDs)
				return err
			},
		}}),
	}}
}

// connect reaches the server of --data-dir.
func connect(c *cli.Context) (*admin.Client, error) {
	dir, err := dataDir(c)
	if err != nil {
		return nil, err
	}
	return admin.Connect(dir)
}

// callServer sends it one request.
func callServer(c *cli.Context, method, path string, in, out any) (*admin.Client, error) {
	client, err := connect(c)
	if err != nil {
		return nil, err
	}
	return client, client.Call(c.Context, method, path, in, out)
}

func writeHeld(out *strings.Builder, held []manifests.Held) {
	if len(held) == 0 {
		return
	}
	if out.Len() > 0 {
		out.WriteByte('\n')
	}
	rows := []string{"HELD BACK\tBECAUSE"}
	for _, h := range held {
		row := h.String() + "\t" + h.Message
		if h.Cause != "" {
			row += " (" + h.Cause + ")"
		}
		rows = append(rows, row)
	}
	writeColumns(out, rows)
}
