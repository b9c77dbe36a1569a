package cli

import (
	"encoding/json"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"
)

// outputFlag is -o, which wantsJSON reads.
func outputFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "output", Aliases: []string{"o"}, Value: "text", Usage: "`FORMAT` is text or json",
		Action: func(_ *cli.Context, format string) error {
			if format != "text" && format != "json" {
				return usageErrorf("--output: %q is not one of text, json", format)
			}
			return nil
		},
	}
}

func wantsJSON(c *cli.Context) bool { return c.String("output") == "json" }

// printResult prints a result as JSON, or as the text that describe writes.
func printResult(c *cli.Context, result any, describe func(*strings.Builder)) error {
	if wantsJSON(c) {
		encoder := json.NewEncoder(c.App.Writer)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(result)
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
