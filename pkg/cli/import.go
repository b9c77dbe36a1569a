//go:build linux && !core

package cli

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/install/k3s"
	"github.com/lite/lite/pkg/logging"
	"github.com/lite/lite/pkg/server"
	"github.com/lite/lite/pkg/shell"
)

func importCommand() *cli.Command {
	return &cli.Command{Name: "import", Usage: "Make a cluster from that of another distribution", Subcommands: []*cli.Command{{
		Name:  "k3s",
		Usage: "Copy a stopped k3s server's cluster, volumes and settings into a new data directory",
		Description: "It changes none of k3s's files, so going back is starting k3s again. The settings go into the configuration\n" +
			"file, or into a drop-in if that exists.",
		Flags: append(settingFlags("data-dir", "default-local-storage-path"), outputFlag(),
			&cli.StringFlag{Name: "from", Usage: "k3s's data `DIR`", DefaultText: k3s.DefaultDir},
			&cli.StringFlag{Name: "from-config", Usage: "k3s's configuration `FILE`", DefaultText: k3s.DefaultConfig},
			&cli.BoolFlag{Name: "dry-run", Usage: "show what would carry over and what would not, and write nothing"}),
		Action: importK3s,
	}}}
}

func importK3s(c *cli.Context) error {
	logging.CaptureUpstream(slog.DiscardHandler)
	from := sources(c)
	file, err := filepath.Abs(cmp.Or(from.File, os.Getenv("LITE_CONFIG"), from.FallbackFile))
	if err != nil {
		return err
	}
	// That file need not exist yet.
	from.File, from.FallbackFile = "", file
	from.Environ = slices.DeleteFunc(from.Environ, func(variable string) bool { return strings.HasPrefix(variable, "LITE_CONFIG=") })
	cfg, problems := config.Load(from)
	if err := problems.Err(); err != nil {
		return err
	}
	report, err := k3s.Import(untilSignal(c.Context), k3s.Options{
		From: c.String("from"), FromConfig: c.String("from-config"), DataDir: cfg.DataDir, Storage: cfg.Storage.Path, Config: file,
		DryRun: c.Bool("dry-run"), Words: server.DisableWords(), Progress: lineWriter(os.Stderr),
		Check: func(cfg config.Config, problems *config.Problems) { server.Check(cfg, problems) },
	})
	if err != nil {
		return err
	}
	return printResult(c, report, func(out *strings.Builder) {
		list := func(title string, lines []string) {
			if len(lines) > 0 {
				fmt.Fprintf(out, "%s\n  %s\n\n", title, strings.Join(lines, "\n  "))
			}
		}
		list("CARRIES OVER", report.Kept)
		list("DOES NOT", report.Dropped)
		list("SETTINGS IN "+report.ConfigFile, strings.Split(strings.TrimSpace(report.Settings), "\n")[1:])
		list("NEEDS YOU", report.ToDo)
		switch {
		case c.Bool("dry-run"):
			out.WriteString("Nothing was written.\n")
		case file == config.DefaultFile:
			fmt.Fprintf(out, "Imported into %s. Start it with `lite install`.\n", cfg.DataDir)
		default:
			fmt.Fprintf(out, "Imported into %s. Start it with `lite install --config %s`.\n", cfg.DataDir, shell.Quote(file))
		}
	})
}
