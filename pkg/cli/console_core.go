//go:build core

package cli

import "github.com/urfave/cli/v2"

func consoleCommands() []*cli.Command { return nil }
