package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore/backup"
)

func restoreCommand() *cli.Command {
	return &cli.Command{
		Name:        "restore",
		Usage:       "Replace the database, the keys and the manifests with those of a backup",
		Description: "The server must be stopped. What is replaced is kept in the data directory, under replaced/.",
		ArgsUsage:   "FILE",
		Flags:       settingFlags("data-dir"),
		Action:      restoreBackup,
	}
}

func restoreBackup(c *cli.Context) error {
	if c.NArg() != 1 {
		return usageErrorf("give one archive: lite restore FILE; `lite backup list` shows those at hand")
	}
	dir, err := dataDir(c)
	if err != nil {
		return err
	}
	restored, err := backup.Restore(untilSignal(c.Context), c.Args().First(), dir)
	if errors.Is(err, datadir.ErrLocked) {
		return fmt.Errorf("cannot restore while a server runs: %w", err)
	}
	if err != nil {
		return err
	}
	var out strings.Builder
	fmt.Fprintf(&out, "Restored %s to its state of %s.\n", dir, timestamp(restored.Header.Created))
	if restored.Replaced != "" {
		fmt.Fprintf(&out, "What was there before is in %s.\n", restored.Replaced)
	}
	for _, original := range slices.Sorted(maps.Keys(restored.Unplaced)) {
		fmt.Fprintf(&out, "%s was left alone; its files of that time are in %s.\n", original, restored.Unplaced[original])
	}
	_, err = fmt.Fprint(c.App.Writer, out.String())
	return err
}
