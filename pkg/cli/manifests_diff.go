package cli

import (
	"fmt"
	"net/http"
	"strings"
	"testing/fstest"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/controllers/helm"
	"github.com/lite/lite/pkg/controllers/manifests"
)

func manifestsDiffCommand() *cli.Command {
	return &cli.Command{
		Name:      "diff",
		Usage:     "Show what would change in the cluster, and change nothing",
		ArgsUsage: "[PATH]",
		Description: "A file is tried as if it were copied into the last manifests directory, and a directory as if it\n" +
			"replaced it. Exits 1 if something would be refused.",
		Flags: append(settingFlags("data-dir"), outputFlag(),
			&cli.StringFlag{Name: "as", Usage: "try PATH at this `PLACE`, relative to the manifests directory"}),
		Action: diffManifests,
	}
}

func diffManifests(c *cli.Context) error {
	switch {
	case c.NArg() > 1:
		return usageErrorf("name one file or directory, not %d", c.NArg())
	case c.NArg() == 0 && c.IsSet("as"):
		return usageErrorf("--as needs a PATH")
	}
	var report manifests.Report
	client, err := callServer(c, http.MethodGet, manifests.ReportPath, nil, &report)
	if err != nil {
		return err
	}
	var bundled fstest.MapFS
	if err := client.Call(c.Context, http.MethodGet, manifests.BundledPath, nil, &bundled); err != nil {
		return err
	}
	// The files are read here: the server may not be allowed to see PATH.
	dir, err := dataDir(c)
	if err != nil {
		return err
	}
	charts := helm.Previewer{Admin: client.REST, Static: dir.Static()}
	options := manifests.Options{REST: client.REST, Bundled: bundled, PreviewChart: charts.Preview}
	options.Reader.Device = report.Device
	for _, s := range report.Sources {
		options.Reader.Bundles = append(options.Reader.Bundles, s.Directory)
	}
	for _, dir := range report.Directories {
		options.Dirs = append(options.Dirs, dir.Path)
	}
	controller, err := manifests.New(options)
	if err != nil {
		return err
	}
	result, err := controller.Diff(c.Context, manifests.DiffOptions{Path: c.Args().First(), As: c.String("as")})
	if err != nil {
		return err
	}
	err = printResult(c, result, func(out *strings.Builder) { writeManifestsDiff(out, c.Args().First(), result) })
	if err == nil && len(result.Errors) > 0 {
		return cli.Exit("", exitFailed)
	}
	return err
}

func writeManifestsDiff(out *strings.Builder, path string, result manifests.DiffResult) {
	if result.Place != "" {
		fmt.Fprintf(out, "# if %s were %s\n", path, result.Place)
	}
	for _, change := range result.Changes {
		fmt.Fprintf(out, "# %s %s\n%s", change.Action, change.Object, change.Diff)
	}
	for _, p := range result.Errors {
		fmt.Fprintln(out, p)
	}
	if len(result.Changes)+len(result.Errors) == 0 {
		fmt.Fprintln(out, "Nothing would change.")
	}
	writeHeld(out, result.Held)
}
