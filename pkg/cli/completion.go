package cli

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

// Each script asks `lite __complete WORDS...` and falls back to file names.
// kubectl's answers add a description after a tab and end with a ":N" line.
var completionScripts = map[string]string{
	"bash": `_lite() {
  local IFS=$'\n'
  COMPREPLY=($("${COMP_WORDS[0]}" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | grep -v '^:' | cut -f1))
}
complete -o default -F _lite lite
`,
	"zsh": `#compdef lite
_lite() {
  local -a found
  found=(${(f)"$(${words[1]} __complete "${(@)words[2,CURRENT]}" 2>/dev/null | grep -v '^:' | cut -f1)"})
  if (( ${#found} )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _lite ]]; then _lite "$@"; else compdef _lite lite; fi
`,
	"fish": `function __lite_complete
  set -l words (commandline -opc)
  set -l current (commandline -ct)
  $words[1] __complete $words[2..] "$current" 2>/dev/null | string match -v ':*'
  or __fish_complete_path "$current"
end
complete -c lite -f -a '(__lite_complete)'
`,
}

func completionCommand() *cli.Command {
	command := &cli.Command{
		Name:        "completion",
		Usage:       "Write a shell's completion script",
		Description: "For example, add this to ~/.bashrc: source <(lite completion bash)",
	}
	for _, shell := range []string{"bash", "zsh", "fish"} {
		command.Subcommands = append(command.Subcommands, &cli.Command{
			Name: shell, Usage: "Write the script for " + shell,
			Action: func(c *cli.Context) error {
				_, err := fmt.Fprint(c.App.Writer, completionScripts[shell])
				return err
			},
		})
	}
	return command
}

// completeCommand replaces the library's own completion, which runs the verb
// for real when the line holds "--".
func completeCommand() *cli.Command {
	return &cli.Command{
		Name: "__complete", ArgsUsage: "WORDS...", Hidden: true, SkipFlagParsing: true, HideHelp: true,
		Action: func(c *cli.Context) error {
			words := c.Args().Slice()
			if len(words) > 1 && words[0] == "kubectl" {
				return runKubectl(c, append([]string{"__complete"}, words[1:]...))
			}
			_, err := fmt.Fprint(c.App.Writer, completions(&cli.Command{Subcommands: c.App.Commands}, words))
			return err
		},
	}
}

// completions returns the verbs or flags that the last word could become, one to a line.
func completions(command *cli.Command, words []string) string {
	if len(words) == 0 {
		words = []string{""}
	}
	last := words[len(words)-1]
	for _, word := range words[:len(words)-1] {
		if word == "--" {
			return ""
		}
		if next := command.Command(word); next != nil {
			command = next
		}
	}
	var out strings.Builder
	offer := func(word string) {
		if strings.HasPrefix(word, last) {
			out.WriteString(word + "\n")
		}
	}
	for _, verb := range command.VisibleCommands() {
		offer(verb.Name)
	}
	if strings.HasPrefix(last, "-") {
		for _, flag := range command.VisibleFlags() {
			offer("--" + flag.Names()[0])
		}
	}
	return out.String()
}
