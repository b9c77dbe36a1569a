package cli

import (
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/lastrun"
	"github.com/lite/lite/pkg/logging"
	"github.com/lite/lite/pkg/server"
	"github.com/lite/lite/pkg/shell"
	"github.com/lite/lite/pkg/status"
)

func serverCommand() *cli.Command {
	return &cli.Command{
		Name:        "server",
		Usage:       "Run the control plane, and with --node=local the pods too",
		Description: "Every flag is also a key of the configuration file and a variable: --data-dir is data-dir and LITE_DATA_DIR.",
		Flags:       settingFlags(),
		Action:      func(c *cli.Context) error { return serve(c, sources(c)) },
	}
}

func serve(c *cli.Context, from config.Sources) error {
	ctx := untilSignal(c.Context)
	cfg, problems := config.Load(from)
	checkOwner(cfg, problems)
	checked, process, err := prepareServer(cfg, problems)
	if err != nil {
		lastrun.Refused(cfg.DataDir, err)
		return err
	}
	if owner, other := cfg.DataDir.OtherOwner(); other {
		process.Log.Info("running as the owner of the data directory", "uid", owner.UID)
		if err := owner.Become(); err != nil {
			return err
		}
	}
	process.OnReady = func(report status.Report) {
		took := time.Since(started).Round(10 * time.Millisecond).String()
		if report.State == status.Degraded {
			process.Log.Warn("ready, but degraded: see `lite status`", "took", took)
		} else {
			process.Log.Info("ready", "took", took)
		}
		// A JSON log must hold nothing else, and the journal merges both streams.
		if cfg.LogFormat != config.LogJSON && cfg.Role != config.RoleAgent {
			_, _ = fmt.Fprintf(c.App.Writer, "export KUBECONFIG=%s\n", shell.Quote(report.Kubeconfig))
		}
	}
	err = server.Run(ctx, checked, process)
	if err != nil && (cfg.LogFormat == config.LogJSON || os.Getenv("JOURNAL_STREAM") != "") {
		process.Log.Error(err.Error())
		return cli.Exit("", exitCode(err))
	}
	return err
}

// prepareServer sets up the log and finishes checking the configuration.
func prepareServer(cfg config.Config, problems *config.Problems, moreLogs ...slog.Handler) (server.Checked, server.Process, error) {
	handler := logging.NewHandler(os.Stderr, cfg.LogLevel, cfg.LogFormat)
	if len(moreLogs) > 0 {
		handler = slog.NewMultiHandler(append(moreLogs, handler)...)
	}
	process := server.Process{Log: slog.New(logging.LimitRepeats(handler)), Upstream: logging.CaptureUpstream(handler), Started: started}
	checked := server.Check(cfg, problems)
	for _, warning := range problems.Warnings {
		process.Log.Warn(warning)
	}
	return checked, process, problems.Err()
}

// checkOwner refuses the local node in another user's directory. `lite install` leaves this out, as it hands the directory to root.
func checkOwner(cfg config.Config, problems *config.Problems) {
	owner, other := cfg.DataDir.OtherOwner()
	if !other || cfg.Node != config.NodeLocal {
		return
	}
	foreign := string(cfg.DataDir)
	if cfg.DataDir.IsRoots() {
		foreign = cfg.DataDir.PKI()
	}
	problems.Errorf("--node=local runs as root, but %s belongs to user %d, who could then take over the machine: "+
		"run `lite install --node=local`, or `chown -R root:` on it", foreign, owner.UID)
}
