//go:build linux && !core

package cli

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/distribution/reference"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/node/host"
	"github.com/lite/lite/pkg/node/images"
	"github.com/lite/lite/pkg/node/teardown"
	"github.com/lite/lite/pkg/oci"
)

// hasPods reports whether the node of this data directory has run since the last boot.
func hasPods(dir datadir.Dir) bool {
	record, found, _ := host.Current() // a record that cannot be read is not the caller's
	theirs, _ := os.Stat(string(record.DataDir))
	ours, _ := os.Stat(string(dir))
	return found && os.SameFile(theirs, ours)
}

func stopPods(ctx context.Context) error {
	_, err := teardown.Run(ctx)
	return err
}

// missingImages leaves out those in the images directory, and those that the present cluster's nodes last reported.
func missingImages(ctx context.Context, dir datadir.Dir, wanted []string) []string {
	present := backup.NodeImages(ctx, dir)
	archives, _ := images.List(dir) // what cannot be read cannot be imported
	for _, archive := range archives {
		if archive.State != images.Imported {
			contents, _ := oci.Inspect(filepath.Join(dir.Images(), archive.File))
			archive.Images = contents.Names
		}
		present = append(present, archive.Images...)
	}
	return slices.DeleteFunc(slices.Clone(wanted), func(name string) bool {
		full, err := reference.ParseDockerRef(name)
		return slices.Contains(present, name) || err == nil && slices.Contains(present, full.String())
	})
}
