//go:build linux && !core

package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	_ "github.com/lite/lite/cmd/lite/cniplugin"
	"github.com/lite/lite/pkg/node/teardown"
)

func nodeCommands() []*cli.Command { return []*cli.Command{imagesCommand()} }

// removeNode reports whether there was a node on this host. No server may be running it.
func removeNode(c *cli.Context) (bool, error) {
	if os.Geteuid() != 0 {
		return false, nil
	}
	found, err := teardown.Run(c.Context)
	if err != nil {
		return found, fmt.Errorf("removing the local node: %w", err)
	}
	if found {
		lineWriter(c.App.Writer)("removed the local node's pods, mounts, bridge and nftables tables")
	}
	return found, nil
}
