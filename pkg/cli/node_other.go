//go:build !linux || core

package cli

import "github.com/urfave/cli/v2"

func nodeCommands() []*cli.Command { return nil }

func removeNode(*cli.Context) (bool, error) { return false, nil }
