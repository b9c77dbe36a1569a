package cli

import (
	"bufio"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/install/upgrade"
	"github.com/lite/lite/pkg/logging"
)

func upgradeCommand() *cli.Command {
	return &cli.Command{
		Name:  "upgrade",
		Usage: "Replace the service's binary, and go back by itself if the new one fails",
		Description: "FILE or URL is a release's .tar.xz or a binary, with the release's SHA256SUMS beside it.\n" +
			"With neither, the new binary is the one that you run. Pods keep running.",
		ArgsUsage: "[FILE|URL]",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "sha256", Usage: "its `CHECKSUM`, in place of SHA256SUMS"},
			&cli.DurationFlag{Name: "timeout", Value: 5 * time.Minute, Usage: "`DURATION` within which the new lite must be ready"},
			&cli.DurationFlag{Name: "trial", Value: 3 * time.Minute, Usage: "`DURATION` for which it must then keep running"},
			switchFlag("rollback", "go back to the binary and the objects from before the last upgrade"),
			switchFlag("keep-data", "with --rollback, leave the objects as they are"),
			yesFlag(), userFlag(), &cli.BoolFlag{Name: "from-package", Hidden: true},
		},
		Action: upgradeService,
	}
}

func upgradeService(c *cli.Context) error {
	switch {
	case c.NArg() > 1 || c.Bool("rollback") && c.NArg() > 0:
		return usageErrorf("give one FILE or URL, or else --rollback")
	case c.Bool("keep-data") && !c.Bool("rollback"):
		return usageErrorf("--keep-data goes with --rollback")
	case c.IsSet("sha256") && c.NArg() == 0:
		return usageErrorf("--sha256 goes with a FILE or URL")
	case c.Duration("timeout") <= 0 || c.Duration("trial") < 0:
		return usageErrorf("--timeout and --trial take a duration such as 90s or 5m")
	}
	layout, err := findLayout(c)
	if err != nil {
		return err
	}
	ctx, command := untilSignal(c.Context), upgrade.Command{Layout: layout, Say: lineWriter(c.App.Writer)}
	if !c.Bool("rollback") {
		return command.Upgrade(ctx, upgrade.Request{
			Source: c.Args().First(), SHA256: c.String("sha256"), Timeout: c.Duration("timeout"), Trial: c.Duration("trial"),
			FromPackage: c.Bool("from-package"),
		})
	}
	return command.Rollback(ctx, c.Bool("keep-data"), func(to string, lost []string) error {
		if len(lost) == 0 {
			command.Say("Going back to lite %s loses no write.", to)
			return nil
		}
		command.Say("Going back to lite %s loses these writes, and any that are made until then:\n  %s", to, strings.Join(lost, "\n  "))
		command.Say("Volumes and manifest files stay as they are. With --keep-data, so do the objects.")
		return confirm(c)
	})
}

func yesFlag() cli.Flag {
	return &cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "go ahead without asking", DisableDefaultText: true}
}

// confirm follows a message that says what is lost.
func confirm(c *cli.Context) error {
	if c.Bool("yes") {
		return nil
	}
	if term.IsTerminal(int(os.Stdin.Fd())) {
		_, _ = fmt.Fprint(c.App.ErrWriter, "Go ahead? [y/N] ")
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is no
		if answer = strings.ToLower(strings.TrimSpace(answer)); answer == "y" || answer == "yes" {
			return nil
		}
	}
	return errors.New("nothing was changed: pass --yes to go ahead")
}

func upgradeGuardCommand() *cli.Command {
	return &cli.Command{Name: "upgrade-guard", Hidden: true, Flags: []cli.Flag{userFlag()}, Action: func(c *cli.Context) error {
		layout, err := findLayout(c)
		if err != nil {
			return err
		}
		return upgrade.Guard(untilSignal(c.Context), layout, slog.New(logging.NewHandler(os.Stderr, slog.LevelInfo, config.LogAuto)))
	}}
}
