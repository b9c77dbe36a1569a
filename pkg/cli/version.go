package cli

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/version"
)

func versionCommand() *cli.Command {
	return &cli.Command{
		Name: "version", Usage: "Show the versions of lite and its Kubernetes", Flags: []cli.Flag{outputFlag()}, Action: printVersion,
	}
}

func printVersion(c *cli.Context) error {
	v := struct {
		Version           string `json:"version"`
		KubernetesVersion string `json:"kubernetesVersion"`
		GoVersion         string `json:"goVersion"`
		Platform          string `json:"platform"`
	}{version.Lite(), version.Kubernetes, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	return printResult(c, v, func(out *strings.Builder) {
		fmt.Fprintf(out, "lite %s (Kubernetes %s, %s, %s)\n", v.Version, v.KubernetesVersion, v.GoVersion, v.Platform)
	})
}
