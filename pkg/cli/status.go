package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/probe"
	"github.com/lite/lite/pkg/status"
)

// watchEvery is the pause between the reports of --watch.
const watchEvery = 2 * time.Second

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:        "status",
		Usage:       "Say whether the server is all right, and what to do if not",
		Description: "Exits 0 if it is ready, 3 if it is ready but degraded, and 1 if it is down or still starting.",
		Flags: append(settingFlags("data-dir"), outputFlag(),
			&cli.BoolFlag{Name: "wait", Usage: "wait until the server is ready", DisableDefaultText: true},
			&cli.DurationFlag{Name: "timeout", Usage: "give up after `DURATION`; 0 is never", Value: 2 * time.Minute},
			&cli.BoolFlag{
				Name: "watch", Aliases: []string{"w"}, Usage: "show it again every two seconds, until interrupted",
				DisableDefaultText: true,
			},
		),
		Action: showStatus,
	}
}

func showStatus(c *cli.Context) error {
	if c.Bool("watch") && c.Bool("wait") {
		return usageErrorf("--wait ends once the server is ready and --watch does not: give one of them")
	}
	dir, err := dataDir(c)
	if err != nil {
		return err
	}
	ctx, get := c.Context, probe.Get
	if timeout := c.Duration("timeout"); timeout != 0 && (c.IsSet("timeout") || !c.Bool("watch")) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	if c.Bool("watch") {
		return watchStatus(untilSignal(ctx), c, dir)
	}
	if c.Bool("wait") {
		get = probe.Wait
	}
	report, err := get(ctx, dir)
	if err == nil {
		err = printStatus(c, report, "")
	}
	switch {
	case err != nil:
		return err
	case c.Bool("wait") && !report.Up():
		return fmt.Errorf("not ready after %s", c.Duration("timeout"))
	}
	return statusExit(report)
}

// watchStatus redraws a terminal, and adds to anything else. It exits as the last report would.
func watchStatus(ctx context.Context, c *cli.Context, dir datadir.Dir) error {
	var last status.Report
	before, between := "", "\n"
	if term.IsTerminal(int(os.Stdout.Fd())) {
		const clearScreen = "\x1b[H\x1b[J"
		before, between = clearScreen, clearScreen
	}
	for ; ; before = between {
		report, err := probe.Get(ctx, dir)
		if ctx.Err() != nil {
			return statusExit(last)
		}
		last = report
		if err == nil {
			err = printStatus(c, report, before)
		}
		if err != nil {
			return err
		}
		channel.Sleep(ctx, watchEvery)
	}
}

func printStatus(c *cli.Context, report status.Report, before string) error {
	return printResult(c, report, func(out *strings.Builder) { out.WriteString(before + report.Text()) })
}

func statusExit(report status.Report) error {
	switch report.State {
	case status.Ready:
		return nil
	case status.Degraded:
		return cli.Exit("", exitDegraded)
	}
	return cli.Exit("", exitFailed)
}
