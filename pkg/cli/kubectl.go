package cli

import "github.com/urfave/cli/v2"

func kubectlCommand() *cli.Command {
	return &cli.Command{
		Name:            "kubectl",
		Usage:           "Run kubectl, aimed at this machine's server unless KUBECONFIG or a flag says otherwise",
		ArgsUsage:       "[--data-dir DIR] [--config FILE] KUBECTL-ARGUMENTS...",
		SkipFlagParsing: true,
		HideHelp:        true,
		Action:          func(c *cli.Context) error { return runKubectl(c, c.Args().Slice()) },
	}
}
