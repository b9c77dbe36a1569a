package cli

import (
	"cmp"
	"log/slog"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/install"
	"github.com/lite/lite/pkg/logging"
)

func prepareImageCommand() *cli.Command {
	return &cli.Command{
		Name:  "prepare-image",
		Usage: "Erase this machine's cluster and identity, so that its card can be copied",
		Description: "Each copy makes its own keys and name at its first boot, and keeps the settings, the manifests and the images.\n" +
			"It stops the service, which stays enabled. Power off afterwards.",
		Flags:  append(settingFlags("data-dir"), yesFlag()),
		Action: prepareImage,
	}
}

func prepareImage(c *cli.Context) error {
	logging.CaptureUpstream(slog.DiscardHandler)
	from := sources(c)
	from.InferRole = true
	cfg, problems := config.Load(from)
	cfg.Storage.Path = ownStorage(c, cfg)
	image, say := install.Image{Config: cfg}, lineWriter(c.App.Writer)
	if err := cmp.Or(problems.Err(), image.Check()); err != nil {
		return err
	}
	say("This erases the keys, the objects and the backups in %s, and the volumes in %s, for good.", cfg.DataDir, cfg.Storage.Path)
	if err := confirm(c); err != nil {
		return err
	}
	if layout, err := install.Find(false); err == nil {
		if installed, err := layout.Installed(); err == nil && installed.DataDir == cfg.DataDir {
			if err := layout.StopForImage(); err != nil {
				return err
			}
		}
	}
	if hasPods(cfg.DataDir) {
		if err := stopPods(c.Context); err != nil {
			return err
		}
	}
	if err := image.Prepare(); err != nil {
		return err
	}
	say("Power off now, and copy the card. If lite starts here first, run this again.")
	return nil
}
