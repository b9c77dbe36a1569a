package main

import (
	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/status"
)

// manifestsCommands are the verbs that look after the manifests directory.
func manifestsCommands() []*cli.Command { return nil }

// manifestsStatus describes the manifests of a server that is up.
func manifestsStatus(status.Report) []statusLine { return nil }
