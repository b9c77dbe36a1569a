package cli

import (
	"io"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/controllers/manifests"
)

// manifestsCommands are the verbs that look after the manifests directory.
func manifestsCommands() []*cli.Command {
	return []*cli.Command{{
		Name:        "manifests",
		Usage:       "Inspect the manifests directory, and try out changes to it",
		Subcommands: []*cli.Command{manifestsListCommand(), manifestsDiffCommand(), manifestsCheckCommand(), manifestsPruneCommand()},
	}}
}

// callServer sends one request to the server of --data-dir.
func callServer(c *cli.Context, method, path string, in, out any) (*admin.Client, error) {
	dir, err := dataDir(c)
	if err != nil {
		return nil, err
	}
	client, err := admin.Connect(dir)
	if err != nil {
		return nil, err
	}
	return client, client.Call(c.Context, method, path, in, out)
}

// printResult prints a result as JSON, or as the text that describe writes.
func printResult(c *cli.Context, result any, describe func(*strings.Builder)) error {
	if wantsJSON(c) {
		return printJSON(c, result)
	}
	var text strings.Builder
	describe(&text)
	_, err := io.WriteString(c.App.Writer, text.String())
	return err
}

// writeColumns aligns rows whose cells are separated by tabs.
func writeColumns(out *strings.Builder, rows []string) {
	// Writing to a Builder cannot fail.
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	_, _ = io.WriteString(table, strings.Join(rows, "\n")+"\n")
	_ = table.Flush()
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
