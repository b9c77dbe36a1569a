package main

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/config"
)

// usageErrorf is an error in the command line.
func usageErrorf(format string, args ...any) error {
	return cli.Exit(fmt.Sprintf(format, args...), exitUsage)
}

// checkUsage makes every verb answer a wrong command line with one line and
// exitUsage. A verb takes arguments only if it has an ArgsUsage.
func checkUsage(commands []*cli.Command) {
	for _, command := range commands {
		command.OnUsageError, command.HideHelpCommand = explainUsage, true
		checkUsage(command.Subcommands)
		action := command.Action
		if action == nil {
			command.Action = needVerb
		} else if command.ArgsUsage == "" {
			command.Action = func(c *cli.Context) error {
				if c.NArg() > 0 {
					return usageErrorf("unexpected argument %q: see `%s --help`; a switch is written --name=false", c.Args().First(), c.Command.HelpName)
				}
				return action(c)
			}
		}
	}
}

func explainUsage(c *cli.Context, err error, _ bool) error {
	if name, ok := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); ok {
		var known []string
		for _, flag := range c.Command.Flags {
			known = append(known, flag.Names()[0])
		}
		return usageErrorf("`%s` has no flag --%s: did you mean --%s?", c.Command.HelpName, name, config.Nearest(name, known))
	}
	return usageErrorf("%v: see `%s --help`", err, c.Command.HelpName)
}

func needVerb(c *cli.Context) error {
	if c.NArg() == 0 {
		if c.Command.Name == c.App.Name {
			return cli.ShowAppHelp(c)
		}
		return cli.ShowSubcommandHelp(c)
	}
	var known []string
	for _, command := range c.Command.VisibleCommands() {
		known = append(known, command.Name)
	}
	return usageErrorf("`%s` has no verb %q: did you mean %q?", c.Command.HelpName, c.Args().First(), config.Nearest(c.Args().First(), known))
}

// describeFlag puts a flag's help on a line of its own. The library's table is
// as wide as the longest flag written twice.
func describeFlag(flag cli.Flag) string {
	var names []string
	for _, name := range flag.Names() {
		names = append(names, "--"[:min(len(name), 2)]+name)
	}
	head, doc := strings.Join(names, ", "), flag.(cli.DocGenerationFlag)
	if parts := strings.Split(doc.GetUsage(), "`"); len(parts) >= 3 && doc.TakesValue() {
		head += " " + parts[1]
	}
	if value := doc.GetDefaultText(); value != "" && value != "false" {
		head += " (default: " + value + ")"
	}
	return head + "\n       " + strings.ReplaceAll(doc.GetUsage(), "`", "")
}

// outputFlag is -o, which wantsJSON reads.
func outputFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "output", Aliases: []string{"o"}, Value: "text", Usage: "`FORMAT` is text or json",
		Action: func(_ *cli.Context, format string) error {
			if format != "text" && format != "json" {
				return usageErrorf("--output: %q is not one of text, json", format)
			}
			return nil
		},
	}
}

func wantsJSON(c *cli.Context) bool { return c.String("output") == "json" }

func printJSON(c *cli.Context, value any) error {
	encoder := json.NewEncoder(c.App.Writer)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
