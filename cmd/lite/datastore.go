package main

import (
	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/status"
)

// datastoreCommands are the verbs that look after the datastore.
func datastoreCommands() []*cli.Command { return nil }

// datastoreStatus describes the datastore of a server that is up.
func datastoreStatus(status.Report) []statusLine { return nil }
