package cli

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
)

func manifestsPruneCommand() *cli.Command {
	return &cli.Command{
		Name:        "prune",
		Usage:       "Confirm the deletion of what is held back",
		Description: "The objects of a file that is skipped or broken stay, and so do those marked lite.internal/prune: \"false\".",
		Flags: append(settingFlags("data-dir"), outputFlag(),
			&cli.BoolFlag{Name: "dry-run", Usage: "only show what would happen", DisableDefaultText: true},
			&cli.BoolFlag{
				Name: "protected", Usage: "also delete Namespaces, CRDs, volumes and claims, with all that is in them",
				DisableDefaultText: true,
			},
			&cli.BoolFlag{Name: "release", Usage: "delete nothing: keep what is held, and stop managing it", DisableDefaultText: true},
		),
		Action: pruneManifests,
	}
}

func pruneManifests(c *cli.Context) error {
	options := manifests.PruneOptions{DryRun: c.Bool("dry-run"), Protected: c.Bool("protected"), Release: c.Bool("release")}
	if options.Protected && options.Release {
		return usageErrorf("--protected deletes and --release keeps: pass one of them")
	}
	var result manifests.PruneResult
	if _, err := callServer(c, http.MethodPost, manifests.PrunePath, options, &result); err != nil {
		return err
	}
	err := printResult(c, result, func(out *strings.Builder) { writePruneResult(out, result, options.DryRun) })
	if len(result.Errors) > 0 {
		return errors.Join(err, errors.New(strings.Join(result.Errors, "\n")))
	}
	return err
}

func writePruneResult(out *strings.Builder, result manifests.PruneResult, dryRun bool) {
	write := func(objects []manifests.Object, verb string) {
		if dryRun {
			verb = "would be " + verb
		}
		for _, object := range objects {
			fmt.Fprintln(out, object, verb)
		}
	}
	write(result.Deleted, "deleted")
	write(result.Released, "released")
	write(result.Reverted, "reverted to an earlier directory's version")
	if out.Len() == 0 && len(result.Errors) == 0 {
		fmt.Fprintln(out, "Nothing to prune.")
	}
	writeHeld(out, result.Held)
	if slices.ContainsFunc(result.Held, func(h manifests.Held) bool { return h.Reason == plan.ProtectedKind }) {
		fmt.Fprintln(out, "\nPass --protected to delete protected kinds too, or --release to keep them for good.")
	}
}
