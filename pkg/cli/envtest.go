package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/envtest"
	"github.com/lite/lite/pkg/envtest/apiflags"
	"github.com/lite/lite/pkg/server"
	"github.com/lite/lite/pkg/status"
	"github.com/lite/lite/pkg/version"
)

func envtestCommand() *cli.Command {
	return &cli.Command{
		Name:  "envtest",
		Usage: "Print a directory for KUBEBUILDER_ASSETS, in which envtest's programs are lite",
		Description: "Run controller-runtime's envtest suites with: KUBEBUILDER_ASSETS=$(lite envtest) go test ./...\n" +
			config.EnvtestControllersVar + "=true adds the controllers, the scheduler and the simulated node.",
		Flags:  []cli.Flag{&cli.StringFlag{Name: "dir", Usage: "`DIR` to make the links in", DefaultText: "in the user's cache directory"}},
		Action: printAssets,
	}
}

func printAssets(c *cli.Context) error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	dir := c.String("dir")
	if dir == "" {
		dir, err = envtest.DefaultDir(binary)
	} else {
		dir, err = filepath.Abs(dir)
	}
	if err == nil {
		err = envtest.Link(dir, binary, envtest.Etcd, envtest.APIServer, envtest.Kubectl)
	}
	if err != nil {
		return fmt.Errorf("%w: pass another --dir", err)
	}
	_, err = fmt.Fprintln(c.App.Writer, dir)
	return err
}

// serveEnvtest is lite under the name kube-apiserver. It reads no configuration of the machine's.
func serveEnvtest(args []string) error {
	if slices.Contains(args, "--version") {
		_, err := fmt.Println("Kubernetes", version.Kubernetes)
		return err
	}
	ctx := envtest.UntilStopped(context.Background())
	asked, err := apiflags.Parse(args, throwawayDefaults(), os.Getenv(config.EnvtestControllersVar))
	defer envtest.RemoveIfAbandoned(ctx, asked.EtcdDir, asked.CertDir)
	if err != nil {
		return usageErrorf("%v", err)
	}
	atomicfile.Throwaway = true
	checked, process, err := prepareServer(config.Load(asked.Sources))
	if err != nil {
		return err
	}
	process.OnReady = func(status.Report) { envtest.Settle() }
	return server.Run(ctx, checked, process)
}
