//go:build !linux || core

package cli

import (
	"errors"

	"github.com/urfave/cli/v2"
)

func importCommand() *cli.Command {
	return &cli.Command{Name: "import", Hidden: true, SkipFlagParsing: true, ArgsUsage: "k3s", Action: func(*cli.Context) error {
		return errors.New("only the full build for Linux imports a cluster: use that")
	}}
}
