package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/shell"
)

// restoreEffects says what a restore does besides turning the objects back.
func restoreEffects(ctx context.Context, cfg config.Config, preview backup.Preview) (string, error) {
	var out strings.Builder
	section := func(title string, lines []string) {
		if len(lines) > 0 {
			fmt.Fprintf(&out, "%s:\n  %s\n", title, strings.Join(lines, "\n  "))
		}
	}
	orphans, err := preview.Orphans(cfg.Storage.Path)
	if err != nil {
		return "", fmt.Errorf("listing the volumes: %w", err)
	}
	placed, commands := placements(cfg, preview.Inputs)
	var configFiles []backup.Input
	for _, file := range preview.Config {
		configFiles = append(configFiles, file.Input)
	}
	placedConfig, configCommands := placements(config.Config{}, configFiles)
	var filled, replaced []string
	for _, v := range preview.Data {
		if v.Exists {
			replaced = append(replaced, v.To)
		} else {
			filled = append(filled, v.To)
		}
	}
	section("Configuration that is put back", placedConfig)
	section("The configuration in force stays. After the restore, these commands put back the backup's", configCommands)
	section("Volumes that are put back", quoted(filled))
	section("Volumes that go back to the backup's data; the present data moves to .replaced/ beside them", quoted(replaced))
	section("Manifests that the backup lacks, and that move to replaced/", quoted(preview.Removed))
	section("Manifests that go back to the backup's content; the present ones move to replaced/", quoted(preview.Changed))
	section("Files that kustomizations read, and that are put back in the data directory", placed)
	section("Files that kustomizations read elsewhere are left alone. After the restore, these commands put back the backup's", commands)
	section("Volumes that are orphaned, as the backup does not know them; their data stays", quoted(orphans))
	// The backup's own images directory comes too late in the archive to be looked into.
	if preview.Header.DataBytes == 0 {
		section("Images that are missing here, and must be pulled or imported", quoted(missingImages(ctx, cfg.DataDir, preview.Images)))
	}
	section("Revoked or changed since the backup, and left out of the restore", backup.Holders(preview.Revoked))
	section("These get their access back, as no later database of this cluster can be read here. Revoke again any that you had revoked",
		backup.Holders(preview.Unchecked))
	section("Files that the backup could not hold", quoted(preview.Header.Skipped))
	return out.String(), nil
}

// placements lists the files that a restore puts back itself, and commands for the others.
func placements(cfg config.Config, files []backup.Input) (placed, commands []string) {
	for _, in := range files {
		state := "differs"
		if in.Missing {
			state = "is missing"
		}
		if in.Placed {
			placed = append(placed, shell.Quote(in.Path))
		} else {
			paths := shell.Quote(in.Copy) + " " + shell.Quote(in.Path)
			commands = append(commands, fmt.Sprintf("install -D -m 600%s %s # %s", ownerFlag(cfg), paths, state))
		}
	}
	return placed, commands
}

func ownerFlag(cfg config.Config) string {
	if owner, other := cfg.DataDir.OtherOwner(); other {
		return fmt.Sprint(" -o ", owner.UID)
	}
	return ""
}

func quoted(names []string) (lines []string) {
	for _, name := range names {
		lines = append(lines, shell.Quote(name))
	}
	return lines
}
