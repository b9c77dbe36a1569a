package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/logging"
	"github.com/lite/lite/pkg/postmortem"
	"github.com/lite/lite/pkg/server"
	"github.com/lite/lite/pkg/status"
)

// throwawayDefaults favour speed, as nothing in the cluster outlives the command.
func throwawayDefaults() config.Config {
	cfg := config.Default()
	cfg.HTTPSListenPort, cfg.Node = 0, config.NodeSimulated
	cfg.KubeAPIQPS, cfg.KubeAPIBurst = -1, -1
	cfg.Datastore.Sync, cfg.Datastore.BackupInterval = "off", 0
	cfg.LogLevel = slog.LevelWarn
	return cfg
}

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "Run a command against a throwaway cluster",
		ArgsUsage: "-- COMMAND [ARGUMENT...]",
		Description: "The command gets KUBECONFIG and USE_EXISTING_CLUSTER=true, and its exit code becomes lite's.\n" +
			"The machine's configuration file and LITE_* variables are not read unless asked for.",
		Flags: slices.Concat([]cli.Flag{
			&cli.BoolFlag{Name: "keep", Usage: "keep the cluster's directory, and say where it is", DisableDefaultText: true},
			&cli.BoolFlag{
				Name: "hold", Usage: "in place of a command, print the kubeconfig's path and serve until standard input ends",
				DisableDefaultText: true,
			},
			&cli.BoolFlag{Name: "read-env", Usage: "read settings from LITE_* variables too", DisableDefaultText: true},
			&cli.StringFlag{Name: "artifacts-dir", Usage: "`DIR` for the log, the events and the objects, if the run fails"},
			&cli.StringFlag{Name: "data-dir", Hidden: true}, // only to explain why not
		}, flagsWithDefaults(throwawayDefaults(), "", func(name string) bool { return name != "data-dir" })),
		Action: runThrowaway,
	}
}

func runThrowaway(c *cli.Context) (err error) {
	switch {
	case c.IsSet("data-dir"):
		return usageErrorf("`lite run` makes its own directory under $TMPDIR: use --keep to keep it, or `lite server --data-dir`")
	case c.Bool("hold") == c.Args().Present():
		return usageErrorf("give either a command or --hold, as in `lite run -- go test ./...`")
	}
	if c.Args().Present() {
		if _, err := exec.LookPath(c.Args().First()); err != nil {
			return cannotRun(err)
		}
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	// A log line to a reader that has died must not end lite before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	dir, err := newScratchDir(c.Bool("keep"))
	if err != nil {
		return err
	}
	defer func() { err = joinExit(err, dir.finish(c.App.ErrWriter)) }()
	cfg, problems := config.Load(throwawaySources(c, dir.path))
	if cfg.Node == config.NodeLocal {
		return usageErrorf("the pods of --node=local would outlive a throwaway cluster: use `lite server`")
	}
	var artifacts *postmortem.Artifacts
	var logs []slog.Handler
	if path := c.String("artifacts-dir"); path != "" {
		artifacts, err = postmortem.NewArtifacts(path)
		if err != nil {
			return usageErrorf("--artifacts-dir: %v", err)
		}
		logs = append(logs, logging.NewHandler(artifacts.Log, min(cfg.LogLevel, slog.LevelInfo), cfg.LogFormat))
		defer func() {
			if err == nil || exitCode(err) == exitUsage && problems.Err() != nil {
				artifacts.Discard()
				return
			}
			slog.New(logs[0]).Error(cmp.Or(err.Error(), "the command failed"), "exitCode", exitCode(err))
			_, _ = fmt.Fprintln(c.App.ErrWriter, "lite: kept what explains the failure in", path)
		}()
	}
	checked, process, err := prepareServer(cfg, problems, logs...)
	if err != nil {
		return err
	}

	ready, stopped := make(chan status.Report, 1), make(chan struct{})
	process.OnReady = func(report status.Report) { ready <- report }
	ctx, stop := context.WithCancel(c.Context)
	var serverErr error
	go func() {
		defer close(stopped)
		serverErr = server.Run(ctx, checked, process)
	}()
	defer func() {
		stop()
		<-stopped
		err = joinExit(err, serverErr)
	}()

	select {
	case <-stopped:
		return nil
	case s := <-signals:
		return cli.Exit("", signalExitCode(s.(syscall.Signal)))
	case report := <-ready:
		admin, unreadable := explainConfig(report.Kubeconfig)
		if unreadable != nil {
			return unreadable
		}
		defer func() {
			if err == nil {
				return
			}
			if err := explainFailure(ctx, c.App.ErrWriter, admin, artifacts); err != nil {
				process.Log.Warn("cannot read all of the cluster to explain the failure", "err", err)
			}
		}()
		// A webhook without a backend is no reason, as the command may be that backend.
		if problems := report.Manifests.Errors; len(problems) > 0 {
			return fmt.Errorf("the cluster is not as its manifests ask, so the command was not run:\n  %s", strings.Join(problems, "\n  "))
		}
		if c.Bool("hold") {
			return hold(c.App.Writer, report.Kubeconfig, signals, stopped)
		}
		return runChild(c.Args().Slice(), []string{"KUBECONFIG=" + report.Kubeconfig, "USE_EXISTING_CLUSTER=true"}, signals, stopped)
	}
}

// throwawaySources never let a file or a variable point at a real cluster's files.
func throwawaySources(c *cli.Context, dir string) config.Sources {
	s := sources(c)
	s.Base, s.FallbackFile = throwawayDefaults(), ""
	if !c.Bool("read-env") {
		s.Environ = nil
	}
	own := datadir.Dir(dir)
	for name, path := range map[string]string{"data-dir": dir, "write-kubeconfig": own.Kubeconfig(), "backup-dir": own.Backups()} {
		if s.Flags[name] == nil {
			s.Flags[name] = []string{path}
		}
	}
	return s
}

func hold(out io.Writer, kubeconfig string, signals <-chan os.Signal, stopped <-chan struct{}) error {
	if _, err := fmt.Fprintln(out, kubeconfig); err != nil {
		return err
	}
	released := make(chan struct{})
	go func() {
		defer close(released)
		_, _ = io.Copy(io.Discard, os.Stdin) // an error is an end too
	}()
	select {
	case <-released:
	case <-signals:
	case <-stopped:
	}
	return nil
}

// joinExit lets a failure of lite's own win over the command's silent exit code.
func joinExit(err, failure error) error {
	if failure == nil {
		return err
	}
	if err == nil || err.Error() == "" {
		return failure
	}
	return errors.Join(err, failure)
}
