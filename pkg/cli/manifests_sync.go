//go:build !core

package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/bundle"
	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/manifest/sops"
	"github.com/lite/lite/pkg/status"
)

func fleetCommands() []*cli.Command {
	return []*cli.Command{manifestsPushCommand(), {
		Name:      "sync",
		Usage:     "Poll the sources of manifests now, or hand in a bundle as a file",
		ArgsUsage: "[FILE]",
		Description: "FILE, with FILE.sig beside it, is checked and applied as if the source had offered it. Exits 1 if a source\n" +
			"cannot be reached, or its bundle is refused or rolled back.",
		Flags: append(settingFlags("data-dir"), outputFlag(),
			&cli.StringFlag{Name: "source", Usage: "only the source with this `URL`"},
			&cli.BoolFlag{Name: "force", Usage: "take a bundle that is older, staged for others or rolled back, if it verifies"},
			&cli.BoolFlag{Name: "wait", Usage: "also wait for the verdict of the health gate"}),
		Action: syncManifests,
	}, {
		Name:   "age-key",
		Usage:  "Print the age recipient to which SOPS encrypts for this device, and make its key if there is none",
		Flags:  settingFlags("data-dir", "sops-age-key-file"),
		Action: printAgeKey,
	}}
}

func syncManifests(c *cli.Context) error {
	if c.NArg() > 1 {
		return usageErrorf("name one file, not %d", c.NArg())
	}
	client, err := connect(c)
	if err != nil {
		return err
	}
	query := url.Values{"source": {c.String("source")}}
	if c.Bool("force") {
		query.Set("force", "true")
	}
	var archive io.Reader
	if name := c.Args().First(); name != "" {
		f, err := os.Open(name)
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
		if info, err := f.Stat(); err != nil || info.IsDir() {
			return cmp.Or(err, usageErrorf("%s is a directory: make a file of it with `lite manifests push`", name))
		}
		signature, err := bundle.ReadSignature(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		archive, query["archive"], query["signature"] = f, []string{"true"}, []string{string(signature)}
	}
	answer, err := client.Open(c.Context, http.MethodPost, manifests.SyncPath+"?"+query.Encode(), archive)
	if err != nil {
		return err
	}
	defer func() { _ = answer.Close() }()
	var report manifests.Report
	if err := json.NewDecoder(answer).Decode(&report.Sources); err != nil {
		return err
	}
	others := func(s status.Source) bool {
		return c.IsSet("source") && s.Name != config.Source(c.String("source")).Name()
	}
	isChecking := func(s status.Source) bool { return !others(s) && s.Checking }
	for c.Bool("wait") && slices.ContainsFunc(report.Sources, isChecking) {
		if report = (manifests.Report{}); !channel.Sleep(c.Context, time.Second/2) {
			return c.Err()
		} else if err := client.Call(c.Context, http.MethodGet, manifests.ReportPath, nil, &report); err != nil {
			return err
		}
	}
	all := slices.DeleteFunc(report.Sources, others)
	err = printResult(c, all, func(out *strings.Builder) {
		writeSources(out, all)
		for _, problem := range sourceProblems(all) {
			fmt.Fprintln(out, problem)
		}
	})
	// Whoever brings a file knows that the source is out of reach.
	if err == nil && slices.ContainsFunc(all, func(s status.Source) bool {
		return s.Error != "" && (archive == nil || s.State == status.SourceRolledBack)
	}) {
		return cli.Exit("", exitFailed)
	}
	return err
}

func printAgeKey(c *cli.Context) error {
	cfg, err := loadConfig(c)
	if err != nil {
		return err
	}
	var recipients []string
	read := func() (err error) {
		recipients, err = sops.Recipients(cfg.AgeKeyFile())
		return err
	}
	if cfg.Fleet.AgeKeyFile == "" {
		err = cfg.DataDir.AsOwner(read)
	} else {
		err = read()
	}
	if err == nil {
		_, err = fmt.Fprintln(c.App.Writer, strings.Join(recipients, "\n"))
	}
	return err
}
