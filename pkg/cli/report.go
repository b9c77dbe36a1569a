package cli

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"
	"k8s.io/client-go/kubernetes"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datastore/sqlite"
	"github.com/lite/lite/pkg/logging"
	"github.com/lite/lite/pkg/probe"
	"github.com/lite/lite/pkg/report"
)

func reportCommand() *cli.Command {
	return &cli.Command{
		Name:  "report",
		Usage: "Write one archive for a bug report",
		Description: "It has the status, the versions, the configuration, the recent log and events, and the host's network and\n" +
			"cgroups. It has no key, token or Secret. The server may be running or down.",
		Flags: append(settingFlags("data-dir"), &cli.StringFlag{
			Name: "output", Aliases: []string{"o"}, TakesFile: true,
			Usage: "write to `FILE`, or - for standard output", DefaultText: "lite-report-TIME.tar.gz",
		}),
		Action: writeReport,
	}
}

func writeReport(c *cli.Context) error {
	logging.CaptureUpstream(slog.DiscardHandler)
	ctx, from := untilSignal(c.Context), sources(c)
	from.InferRole = true
	cfg, problems := config.Load(from)
	r := report.Report{Config: cfg, Invalid: problems.Err()}
	var err error
	if r.Status, err = probe.Get(ctx, cfg.DataDir); err != nil {
		return err
	}
	if client, err := admin.Connect(cfg.DataDir); err == nil && r.Status.Up() && r.Status.Role != string(config.RoleAgent) {
		r.Cluster = report.API{Client: kubernetes.NewForConfigOrDie(client.REST)}
	} else if sqlite.Exists(backup.StoreOptions(cfg.DataDir)) {
		r.Cluster = report.AtRest{Dir: cfg.DataDir}
	}
	switch output := cmp.Or(c.String("output"), report.FileName()); {
	case output != "-":
		if err := backup.WriteFile(output, func(w io.Writer) error { return r.Write(ctx, w) }); err != nil {
			return err
		}
		_, err = fmt.Fprintln(c.App.Writer, output)
		return err
	case term.IsTerminal(int(os.Stdout.Fd())):
		return usageErrorf("standard output is a terminal: redirect it, or give --output a file")
	}
	return r.Write(ctx, c.App.Writer)
}
