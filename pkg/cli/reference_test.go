package cli

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/config"
)

var update = flag.Bool("update", false, "write docs/flags.md")

const referenceHead = `# Flags

This page is generated from the code by ` + "`make docs`" + `. Each flag of ` + "`lite server`" + ` is also a key of the configuration
file and a variable, as [configuration](configuration.md) explains. Verbs that look for a server take ` +
	"`--data-dir` and `--config`" + ` as
` + "`lite server`" + ` does.
`

// Defaults that depend on who asks.
var personalDefaults = map[string]string{
	"data-dir": "`/var/lib/lite` for root, else `$XDG_DATA_HOME/lite`",
	"config":   "[the default file](configuration.md)",
}

func TestFlagReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/flags.md"
	var page strings.Builder
	page.WriteString(referenceHead)
	describeCommands(&page, "lite", newApp().Commands)
	if *update {
		if err := os.WriteFile(path, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if old, _ := os.ReadFile(path); string(old) != page.String() {
		t.Errorf("run `make docs`, as docs/flags.md is out of date:\n%s", cmp.Diff(string(old), page.String()))
	}
}

func describeCommands(page *strings.Builder, parent string, commands []*cli.Command) {
	for _, command := range commands {
		name := parent + " " + command.Name
		if command.Hidden {
			continue
		}
		describeCommands(page, name, command.Subcommands)
		if len(command.Subcommands) > 0 {
			continue
		}
		fmt.Fprintf(page, "\n## `%s`\n\n%s.\n", strings.TrimSpace(name+" "+command.ArgsUsage), command.Usage)
		flags := command.VisibleFlags()
		switch {
		case name == "lite server":
		case len(flags) >= len(config.Settings()):
			page.WriteString("It takes the flags of `lite server` too.\n")
			flags = unlike(flags, settingFlags())
		default:
			flags = unlike(flags, settingFlags("data-dir"))
		}
		if len(flags) > 0 {
			page.WriteString("\n| Flag | Default | Meaning |\n|---|---|---|\n")
		}
		for _, flag := range flags {
			page.WriteString(flagRow(flag))
		}
	}
}

func unlike(flags, others []cli.Flag) (different []cli.Flag) {
	rows := map[string]bool{}
	for _, flag := range others {
		rows[flagRow(flag)] = true
	}
	for _, flag := range flags {
		if !rows[flagRow(flag)] {
			different = append(different, flag)
		}
	}
	return different
}

func flagRow(flag cli.Flag) string {
	head, meaning, _ := strings.Cut(describeFlag(flag), "\n")
	head, value, _ := strings.Cut(head, " (default: ")
	if personal := personalDefaults[flag.Names()[0]]; personal != "" && value != "" {
		value = personal
	} else if value != "" {
		value = "`" + strings.Trim(value, `")`) + "`"
	}
	if before, derived, ok := strings.Cut(meaning, " (default: "); ok {
		meaning, value = before, "`"+strings.TrimSuffix(derived, ")")+"`"
	}
	meaning = strings.NewReplacer("<", "&lt;", "|", `\|`, "*", `\*`).Replace(strings.TrimSpace(meaning))
	return fmt.Sprintf("| `%s` | %s | %s |\n", head, value, meaning)
}
