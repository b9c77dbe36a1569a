//go:build core

package cli

import "github.com/urfave/cli/v2"

func fleetCommands() []*cli.Command { return nil }
