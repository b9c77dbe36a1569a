//go:build core

package cli

import "github.com/urfave/cli/v2"

func runKubectl(*cli.Context, []string) error {
	return usageErrorf("this is the core build, which has no kubectl: use the full build, " +
		"or any kubectl with the KUBECONFIG that `lite status` shows")
}
