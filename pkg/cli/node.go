//go:build linux && !core

package cli

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/node/teardown"
)

func nodeCommands() []*cli.Command {
	return []*cli.Command{agentCommand(), imagesCommand(), volumesCommand(), podsCommand()}
}

func agentCommand() *cli.Command {
	return &cli.Command{
		Name:        "agent",
		Usage:       "Run this machine as a node of another's cluster",
		Description: "This is `lite server --role=agent`. To have it run from boot, use `lite install --role=agent` with the same flags.",
		Flags: settingFlags("data-dir", "server", "token", "node-name", "node-ip", "container-runtime-endpoint", "disable",
			"node-label", "node-taint", "private-registry", "disable-default-registry-endpoint", "containerd-config", "default-runtime",
			"default-local-storage-path", "volume-trash-retention", "shutdown-grace-period", "kubelet-arg", "kube-proxy-arg",
			"report-url", "report-interval", "log-level", "log-format"),
		Action: func(c *cli.Context) error {
			from := sources(c)
			from.Flags["role"] = []string{string(config.RoleAgent)}
			return serve(c, from)
		},
	}
}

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
