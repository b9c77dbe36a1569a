package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/datastore/backup"
	"github.com/lite/lite/pkg/status"
)

// datastoreCommands are the verbs that look after the datastore.
func datastoreCommands() []*cli.Command {
	return []*cli.Command{backupCommand(), restoreCommand(), secretsEncryptCommand()}
}

// datastoreStatus describes the datastore of a server that is up.
func datastoreStatus(r status.Report) []statusLine {
	stats := r.Datastore
	if stats == nil {
		return nil
	}
	lines := []statusLine{{"Datastore", fmt.Sprintf("%s, WAL %s, revision %d, compaction lag %d, sync %s",
		byteSize(stats.SizeBytes), byteSize(stats.WALBytes), stats.Revision, stats.CompactionLag, stats.Sync)}}
	if stats.Recovery != "" {
		lines = append(lines, statusLine{"Recovered", stats.Recovery})
	}
	dir := datadir.Dir(r.DataDir)
	if list, _ := backup.LastSetup(dir).List(dir); len(list) > 0 && list[len(list)-1].Problem == "" {
		lines = append(lines, statusLine{"Backups", fmt.Sprintf("%d, the newest of %s", len(list), timestamp(list[len(list)-1].Created))})
	}
	return lines
}

func byteSize(n int64) string { return humanize.IBytes(uint64(n)) }

// withStoppedStore opens the datastore of a directory in which no server runs.
func withStoppedStore(ctx context.Context, c *cli.Context, dir datadir.Dir, setup backup.Setup, use func(*datastore.Store) error) error {
	options := backup.StoreOptions(dir)
	options.Log = slog.New(slog.DiscardHandler)
	if !datastore.Exists(options) {
		return fmt.Errorf("%s holds no cluster: pass the --data-dir that the server uses", dir)
	}
	if err := checkOwner(dir); err != nil {
		return err
	}
	lock, err := dir.Lock()
	if err != nil {
		return err
	}
	defer func() { _ = lock.Unlock() }()
	if _, err := backup.Resume(dir); err != nil {
		return err
	}
	store, err := setup.Open(ctx, dir, options, false)
	if err != nil {
		return err
	}
	if recovery := store.Stats().Recovery; recovery != "" {
		warn(c, recovery)
	}
	return errors.Join(use(store), store.Close())
}

// checkOwner keeps root from leaving files that another user's server cannot read.
func checkOwner(dir datadir.Dir) error {
	info, err := os.Stat(dir.DB())
	if err != nil {
		return nil
	}
	if owner := info.Sys().(*syscall.Stat_t).Uid; os.Geteuid() == 0 && owner != 0 {
		return fmt.Errorf("%s belongs to user %d, who could not read what root writes there: run this with sudo -u '#%[2]d'", dir.DB(), owner)
	}
	return nil
}

func warn(c *cli.Context, text string) { _, _ = fmt.Fprintln(c.App.ErrWriter, "lite: warning:", text) }
