package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/status"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:        "status",
		Usage:       "Say whether the server is ready, and what is wrong",
		Description: "Exits 0 if it is ready, 3 if it is ready but degraded, and 1 if it is down or still starting.",
		Flags: append(settingFlags("data-dir"), outputFlag(),
			&cli.BoolFlag{Name: "wait", Usage: "wait until the server is ready", DisableDefaultText: true},
			&cli.DurationFlag{Name: "timeout", Usage: "give up after `DURATION`; 0 is never", Value: 2 * time.Minute},
		),
		Action: showStatus,
	}
}

func showStatus(c *cli.Context) error {
	dir, err := dataDir(c)
	if err != nil {
		return err
	}
	ctx, get := c.Context, status.Get
	if timeout := c.Duration("timeout"); timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	if c.Bool("wait") {
		get = status.Wait
	}
	report, err := get(ctx, dir)
	if err != nil {
		return err
	}
	if wantsJSON(c) {
		err = printJSON(c, report)
	} else {
		_, err = fmt.Fprint(c.App.Writer, statusText(report))
	}
	switch {
	case err != nil || report.State == status.Ready:
		return err
	case report.State == status.Degraded:
		return cli.Exit("", exitDegraded)
	case c.Bool("wait"):
		return fmt.Errorf("not ready after %s", c.Duration("timeout"))
	}
	return cli.Exit("", exitFailed)
}

// A statusLine is one labelled line of `lite status`.
type statusLine struct{ label, text string }

func statusText(r status.Report) string {
	lines := []statusLine{{"State", string(r.State)}}
	if r.URL != "" {
		lines = append(lines,
			statusLine{"Server", fmt.Sprintf("%s, process %d, up %s", r.URL, r.PID, time.Duration(r.UptimeSeconds)*time.Second)},
			statusLine{"Version", fmt.Sprintf("lite %s, Kubernetes %s", r.Version, r.KubernetesVersion)},
			statusLine{"Kubeconfig", r.Kubeconfig},
			statusLine{"Node", r.Node},
		)
	}
	if r.Up() {
		lines = append(lines, statusLine{"Controllers", fmt.Sprintf("%d running", len(r.Controllers))})
		lines = append(lines, datastoreStatus(r)...)
		lines = append(lines, manifestsStatus(r)...)
	}
	for _, problem := range r.Problems {
		lines = append(lines, statusLine{"Problem", problem})
	}
	var out strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&out, "%-13s%s\n", line.label+":", line.text)
	}
	return out.String()
}
