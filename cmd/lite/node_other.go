//go:build !linux || core

package main

import "github.com/urfave/cli/v2"

func cniPlugin(string) func() bool { return nil }

func nodeCommands() []*cli.Command { return nil }

func removeNode(*cli.Context) (bool, error) { return false, nil }
