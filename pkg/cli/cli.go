// Package cli holds the verbs. Each parses its arguments, calls a package and prints.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/helm/job"
	"github.com/lite/lite/pkg/envtest"
	"github.com/lite/lite/pkg/version"
)

// The exit codes.
const (
	exitFailed   = 1
	exitUsage    = 2
	exitDegraded = 3
)

var started = time.Now()

// Main runs the verb that the arguments name, and returns the exit code.
func Main(args []string) int {
	err := runAs(filepath.Base(args[0]), args)
	if err == nil {
		return 0
	}
	if err.Error() != "" {
		fmt.Fprintln(os.Stderr, "lite:", suggestSudo(err))
	}
	return exitCode(err)
}

// suggestSudo adds the usual remedy to a refusal of access that has none.
func suggestSudo(err error) error {
	if os.Geteuid() != 0 && errors.Is(err, syscall.EACCES) && strings.HasSuffix(err.Error(), syscall.EACCES.Error()) {
		return fmt.Errorf("%w: use sudo, or run this as the file's owner", err)
	}
	return err
}

// runAs goes by the name under which lite was run.
func runAs(name string, args []string) error {
	// Not a path that ends in this name, for which cmd/lite/helminit has left Helm's dependencies uninitialised.
	if args[0] == job.Program {
		return runHelm()
	}
	switch name {
	case envtest.APIServer:
		return serveEnvtest(args[1:])
	case envtest.Kubectl:
		args = slices.Insert(slices.Clone(args), 1, "kubectl")
	}
	app := newApp()
	return app.Run(flagsFirst(app, args))
}

func newApp() *cli.App {
	cli.VersionPrinter = func(c *cli.Context) { _ = printVersion(c) }
	cli.FlagStringer = describeFlag
	app := &cli.App{
		Name: "lite", HelpName: "lite", Usage: "Kubernetes for small machines", Version: version.Lite(),
		Commands: slices.Concat(
			[]*cli.Command{serverCommand(), runCommand(), envtestCommand(), statusCommand(), reportCommand(), kubectlCommand()},
			consoleCommands(), manifestsCommands(), nodeCommands(), datastoreCommands(), []*cli.Command{
				kubeconfigCommand(), certificateCommand(), tokenCommand(),
			},
			[]*cli.Command{installCommand(), upgradeCommand(), upgradeGuardCommand(), uninstallCommand()},
			[]*cli.Command{prepareImageCommand(), importCommand()},
			[]*cli.Command{configCommand(), versionCommand(), completionCommand(), completeCommand()},
		),
		DisableSliceFlagSeparator: true, // commas belong to values such as feature-gates=A=true,B=true
		ExitErrHandler:            func(*cli.Context, error) {},
		OnUsageError:              explainUsage,
		Action:                    needVerb,
	}
	refuseOnAgent(app.Commands, "")
	checkUsage(app.Commands)
	return app
}

// exitCode is exitUsage for a wrong configuration, and exitFailed for any other plain error.
func exitCode(err error) int {
	// The library exits 3 for this, which to lite's users means "degraded".
	if strings.HasPrefix(err.Error(), "No help topic") {
		return exitUsage
	}
	if coder, ok := errors.AsType[cli.ExitCoder](err); ok {
		return coder.ExitCode()
	}
	if _, ok := errors.AsType[*config.Problems](err); ok {
		return exitUsage
	}
	return exitFailed
}

// untilSignal returns a context that ends at SIGINT or SIGTERM. A second signal ends the process.
func untilSignal(parent context.Context) context.Context {
	ctx, cancel := context.WithCancel(parent)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		os.Exit(signalExitCode((<-signals).(syscall.Signal)))
	}()
	return ctx
}

// signalExitCode follows the shells' convention.
func signalExitCode(s syscall.Signal) int { return 128 + int(s) }
