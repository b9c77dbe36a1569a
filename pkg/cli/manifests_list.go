package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/status"
)

func manifestsListCommand() *cli.Command {
	return &cli.Command{
		Name:  "list",
		Usage: "Show the state of each file, and what is held back from pruning",
		Flags: append(settingFlags("data-dir"), outputFlag()),
		Action: func(c *cli.Context) error {
			var report manifests.Report
			if _, err := callServer(c, http.MethodGet, manifests.ReportPath, nil, &report); err != nil {
				return err
			}
			return printResult(c, report, func(out *strings.Builder) { writeManifestsReport(out, &report) })
		},
	}
}

func writeManifestsReport(out *strings.Builder, report *manifests.Report) {
	problems := report.GeneralProblems()
	rows := []string{"FILE\tSTATE\tOBJECTS\tLAST CHANGE"}
	for _, f := range report.Files {
		objects := fmt.Sprintf("%d/%d", f.Applied, f.Objects)
		if f.Overridden > 0 {
			objects += fmt.Sprintf(", %d overridden", f.Overridden)
		}
		changed := "-"
		if !f.LastChange.IsZero() {
			changed = f.LastChange.Local().Format(time.DateTime)
		}
		rows = append(rows, strings.Join([]string{f.Name(), string(f.State), objects, changed}, "\t"))
		for _, p := range f.Errors {
			problems = append(problems, p.String())
		}
	}
	if len(report.Files) > 0 {
		writeColumns(out, rows)
	} else {
		for _, dir := range report.Directories {
			fmt.Fprintf(out, "No manifests in %s\n", dir.Path)
		}
	}
	if len(report.Charts) > 0 {
		rows := []string{"\nRELEASE\tSTATE\tCHART\tREVISION"}
		for _, c := range report.Charts {
			deployed := cmp.Or(strings.TrimSpace(c.Chart+" "+c.Version), "-")
			rows = append(rows, fmt.Sprintf("%s/%s\t%s\t%s\t%d", c.Target, c.Name, c.State, deployed, c.Revision))
			if c.File == "" && c.State == status.ChartFailed {
				problems = append(problems, fmt.Sprintf("%s/%s/%s: %s", parse.HelmChart, c.Namespace, c.Name, c.Message))
			}
		}
		writeColumns(out, rows)
	}
	writeHeld(out, report.Held)
	if len(report.Deleting) > 0 {
		rows := []string{"\nBEING DELETED\tWAITS FOR"}
		for _, d := range report.Deleting {
			rows = append(rows, d.String()+"\t"+d.WaitsFor())
		}
		writeColumns(out, rows)
	}
	if len(report.Paused) > 0 {
		out.WriteString("\nPAUSED\n")
	}
	for _, p := range report.Paused {
		fmt.Fprintln(out, p)
	}
	if len(problems) > 0 {
		fmt.Fprintf(out, "\nPROBLEMS\n%s\n", strings.Join(problems, "\n"))
	}
}
