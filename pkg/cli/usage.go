package cli

import (
	"fmt"
	"slices"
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
					return usageErrorf("unexpected argument %q: see `%s --help`; a switch is written --name=false",
						c.Args().First(), c.Command.HelpName)
				}
				return action(c)
			}
		}
	}
}

// flagsFirst lets flags follow a verb's arguments, as in `lite restore FILE
// --data-dir DIR`. The library would take them for further arguments.
func flagsFirst(app *cli.App, args []string) []string {
	command, n := &cli.Command{Subcommands: app.Commands}, 1
	for ; n < len(args) && command.Command(args[n]) != nil; n++ {
		command = command.Command(args[n])
	}
	// What follows another program's name is that program's.
	if command.ArgsUsage == "" || command.SkipFlagParsing || strings.HasPrefix(command.ArgsUsage, "-- ") {
		return args
	}
	takesValue := func(arg string) bool {
		return slices.ContainsFunc(command.Flags, func(flag cli.Flag) bool {
			return slices.Contains(flag.Names(), strings.TrimLeft(arg, "-")) && flag.(cli.DocGenerationFlag).TakesValue()
		})
	}
	flags, operands := slices.Clone(args[:n]), []string{"--"}
	for rest := args[n:]; len(rest) > 0; rest = rest[1:] {
		switch arg := rest[0]; {
		case arg == "--":
			return slices.Concat(flags, operands, rest[1:])
		case arg == "--help" || arg == "-h":
			return append(flags, arg)
		case len(arg) < 2 || arg[0] != '-':
			operands = append(operands, arg)
		case !takesValue(arg):
			flags = append(flags, arg)
		case len(rest) == 1:
			return append(flags, arg) // for the library to say that its value is missing
		default:
			flags, rest = append(flags, arg, rest[1]), rest[1:]
		}
	}
	return append(flags, operands...)
}

func explainUsage(c *cli.Context, err error, _ bool) error {
	if name, ok := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); ok {
		takesSettings := slices.ContainsFunc(c.Command.Flags, func(flag cli.Flag) bool { return flag.Names()[0] == "disable" })
		if hint := config.K3sFlagHint(name); hint != "" && takesSettings && len(name) > 1 {
			return usageErrorf("--%s is k3s's: %s", name, hint)
		}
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
	return usageErrorf("`%s` has no verb %q: did you mean %q?", c.Command.HelpName, c.Args().First(),
		config.Nearest(c.Args().First(), known))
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
