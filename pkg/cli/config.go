package cli

import (
	"fmt"
	"log/slog"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/logging"
	"github.com/lite/lite/pkg/server"
)

func configCommand() *cli.Command {
	return &cli.Command{
		Name:  "config",
		Usage: "Show or check the configuration that `lite server` would use",
		Subcommands: []*cli.Command{
			{Name: "print", Usage: "Write the effective configuration, as a file for --config", Flags: settingFlags(), Action: printConfig},
			{Name: "validate", Usage: "List every error and warning", Flags: settingFlags(), Action: validateConfig},
		},
	}
}

func printConfig(c *cli.Context) error {
	cfg, err := loadConfig(c)
	if err != nil {
		return err
	}
	return cfg.Write(c.App.Writer)
}

func validateConfig(c *cli.Context) error {
	cfg, problems := config.Load(sources(c))
	logging.CaptureUpstream(slog.DiscardHandler)
	checkOwner(cfg, problems)
	server.Check(cfg, problems)

	var out strings.Builder
	for _, message := range problems.Errors {
		fmt.Fprintln(&out, "error:", message)
	}
	for _, message := range problems.Warnings {
		fmt.Fprintln(&out, "warning:", message)
	}
	if problems.Err() == nil {
		out.WriteString("the configuration is valid\n")
	}
	if _, err := fmt.Fprint(c.App.Writer, out.String()); err != nil || problems.Err() == nil {
		return err
	}
	return cli.Exit("", exitUsage)
}
