package cli

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/controllers/helm"
	"github.com/lite/lite/pkg/controllers/manifests"
)

func manifestsCheckCommand() *cli.Command {
	return &cli.Command{
		Name:      "check",
		Usage:     "Validate files or directories, with no server",
		ArgsUsage: "PATH...",
		Description: "Checks syntax, field names and types, duplicates, and custom resources against the CRDs among\n" +
			"the files, and renders local charts. Exits 1 if there are errors.",
		Flags:  []cli.Flag{outputFlag()},
		Action: checkManifests,
	}
}

func checkManifests(c *cli.Context) error {
	if c.NArg() == 0 {
		return usageErrorf("name the file or directory to check")
	}
	result := manifests.Check(c.Context, helm.Previewer{}.Preview, c.Args().Slice()...)
	err := printResult(c, result, func(out *strings.Builder) {
		for _, p := range result.Warnings {
			p.Message = "warning: " + p.Message
			fmt.Fprintln(out, p)
		}
		for _, p := range result.Errors {
			fmt.Fprintln(out, p)
		}
		fmt.Fprintf(out, "%s in %s, %s\n",
			english.Plural(result.Objects, "object", ""), english.Plural(result.Files, "file", ""),
			english.Plural(len(result.Errors), "error", ""))
	})
	if err == nil && len(result.Errors) > 0 {
		return cli.Exit("", exitFailed)
	}
	return err
}
