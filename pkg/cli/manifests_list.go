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
		Flags: append(settingFlags("data-dir"), outputFlag(),
			&cli.BoolFlag{Name: "objects", Usage: "list each object with its source and digest, in place of the files"}),
		Action: func(c *cli.Context) error {
			var report manifests.Report
			path := manifests.ReportPath
			if c.Bool("objects") {
				path += "?objects"
			}
			if _, err := callServer(c, http.MethodGet, path, nil, &report); err != nil {
				return err
			}
			return printResult(c, report, func(out *strings.Builder) {
				if c.Bool("objects") {
					writePlacedObjects(out, &report)
				} else {
					writeManifestsReport(out, &report)
				}
			})
		},
	}
}

func writeManifestsReport(out *strings.Builder, report *manifests.Report) {
	problems := append(sourceProblems(report.Sources), report.GeneralProblems()...)
	rows := []string{"FILE\tSTATE\tOBJECTS\tLAST CHANGE"}
	if len(report.Sources) > 0 {
		writeSources(out, report.Sources)
		out.WriteByte('\n')
		rows[0] += "\tSOURCE\tDIGEST"
	}
	for _, f := range report.Files {
		objects := fmt.Sprintf("%d/%d", f.Applied, f.Objects)
		if f.Overridden > 0 {
			objects += fmt.Sprintf(", %d overridden", f.Overridden)
		}
		changed := "-"
		if !f.LastChange.IsZero() {
			changed = f.LastChange.Local().Format(time.DateTime)
		}
		row := []string{f.Name(), string(f.State), objects, changed}
		if f.Source != "" {
			row[0] = f.Path
		}
		if len(report.Sources) > 0 {
			row = append(row, sourceColumns(f.Source, f.Digest))
		}
		rows = append(rows, strings.Join(row, "\t"))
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

func sourceColumns(source, digest string) string {
	return cmp.Or(source, "local") + "\t" + cmp.Or(status.ShortDigest(digest), "-")
}

func writePlacedObjects(out *strings.Builder, report *manifests.Report) {
	rows := []string{"OBJECT\tFILE\tSOURCE\tDIGEST"}
	for _, o := range report.Objects {
		for _, s := range report.Sources {
			o.File = strings.TrimPrefix(o.File, s.Directory+"/")
		}
		rows = append(rows, o.String()+"\t"+o.File+"\t"+sourceColumns(o.Source, o.Digest))
	}
	writeColumns(out, rows)
}

func writeSources(out *strings.Builder, all []status.Source) {
	rows := []string{"SOURCE\tSTATE\tRUNNING\tLAST POLL"}
	for _, s := range all {
		polled := "-"
		if !s.LastPoll.IsZero() {
			polled = s.LastPoll.Local().Format(time.DateTime)
		}
		rows = append(rows, strings.Join([]string{s.Name, string(s.State), s.Applied(), polled}, "\t"))
	}
	writeColumns(out, rows)
	for _, s := range all {
		if s.Message != "" {
			fmt.Fprintf(out, "%s: %s\n", s.Name, s.Message)
		}
	}
}

func sourceProblems(all []status.Source) (problems []string) {
	for _, s := range all {
		if s.Error != "" {
			problems = append(problems, s.Name+": "+s.Error)
		}
	}
	return problems
}
