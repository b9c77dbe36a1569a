//go:build linux && !core

package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/node/host"
	"github.com/lite/lite/pkg/node/images"
	"github.com/lite/lite/pkg/oci"
	"github.com/lite/lite/pkg/probe"
)

func imagesCommand() *cli.Command {
	return &cli.Command{
		Name:  "images",
		Usage: "Give the local node container images and WebAssembly modules, with no registry",
		Subcommands: []*cli.Command{{
			Name: "import", Usage: "Copy archives into <data-dir>/images, and wait until a running node has their images",
			ArgsUsage:   "FILE...",
			Description: "An archive is as `docker save` writes it, an OCI one, or a .wasm file; plain, or in gzip, bzip2, xz or zstd.",
			Flags:       settingFlags("data-dir"),
			Action:      importImages,
		}, {
			Name: "list", Usage: "List the archives in <data-dir>/images, and their images",
			Flags:  append(settingFlags("data-dir"), outputFlag()),
			Action: listImages,
		}},
	}
}

func importImages(c *cli.Context) error {
	if c.NArg() == 0 {
		return usageErrorf("name an archive, as in `lite images import app.tar`")
	}
	dir, err := dataDir(c)
	if err != nil {
		return err
	}
	for _, file := range c.Args().Slice() {
		if err := importArchive(c, dir, file); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	return nil
}

func importArchive(c *cli.Context, dir datadir.Dir, file string) error {
	source, err := os.Open(file)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	if info, err := source.Stat(); err != nil || !info.Mode().IsRegular() {
		return cmp.Or(err, errors.New("is not a plain file: save the archive to one first"))
	}
	contents, err := oci.Inspect(file)
	if err != nil {
		return err
	}
	name, names := filepath.Base(file), strings.Join(contents.Names, ", ")
	if err := dir.AsOwner(func() error { return images.Add(dir, source, name) }); err != nil {
		return err
	}
	say := lineWriter(c.App.Writer)
	for round := 1; ; round++ {
		time.Sleep(100 * time.Millisecond)
		if round%50 == 0 {
			if err := importBlocked(c, dir); err != nil {
				return fmt.Errorf("copied, but not imported yet: %w", err)
			}
		}
		if !host.ImportsFor(dir) {
			say("copied %s: the next start with --node=local imports %s", name, names)
			return nil
		}
		archives, err := images.List(dir)
		if err != nil {
			return err
		}
		switch i := slices.IndexFunc(archives, func(a images.Archive) bool { return a.File == name }); {
		case i < 0:
			return fmt.Errorf("its copy was removed from %s", dir.Images())
		case archives[i].State == images.Failed:
			return fmt.Errorf("%s; its copy is in %s", archives[i].Error, dir.Images())
		case archives[i].State == images.Waiting && archives[i].Error != "":
			say("copied %s, but it %s", name, archives[i].Error)
			return nil
		case archives[i].State == images.Imported:
			say("imported %s", names)
			warnOfClashes(c, archives)
			return nil
		}
	}
}

// importBlocked returns a problem of the server's that no archive is to blame for.
func importBlocked(c *cli.Context, dir datadir.Dir) error {
	report, err := probe.Get(c.Context, dir)
	for _, part := range report.Parts {
		for _, problem := range part.Problems {
			if part.Name == "runtime" && !strings.HasPrefix(problem, dir.Images()) {
				return errors.New(problem)
			}
		}
	}
	return err
}

func listImages(c *cli.Context) error {
	dir, err := dataDir(c)
	if err != nil {
		return err
	}
	archives, err := images.List(dir)
	if err != nil {
		return err
	}
	if !wantsJSON(c) {
		defer warnOfClashes(c, archives)
	}
	return printResult(c, archives, func(out *strings.Builder) {
		rows := []string{"FILE\tSIZE\tSTATE\tIMAGES\tDIGESTS"}
		for _, a := range archives {
			names, digests := describeImages(a)
			size := byteSize(a.SizeBytes)
			rows = append(rows, strings.Join([]string{
				a.File, size, string(a.State), cmp.Or(a.Error, names, "-"), cmp.Or(digests, "-"),
			}, "\t"))
		}
		writeColumns(out, rows)
	})
}

// describeImages gives the ID of an image whose archive does not say its digest. No pod can ask for that one.
func describeImages(a images.Archive) (string, string) {
	names, digests := slices.Clone(a.Images), []string{}
	for i, name := range a.Images {
		for _, ref := range a.Refs {
			if ref.Name != name {
				continue
			}
			digests = append(digests, cmp.Or(ref.Digest.String(), fmt.Sprintf("none (ID %.19s)", ref.ID)))
			if ref.ReplacedBy != "" {
				names[i] += " (replaced by " + ref.ReplacedBy + ")"
			}
		}
	}
	return strings.Join(names, ", "), strings.Join(digests, ", ")
}

func warnOfClashes(c *cli.Context, archives []images.Archive) {
	for _, clash := range images.Clashes(archives) {
		warn(c, clash)
	}
}
