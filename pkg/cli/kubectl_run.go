//go:build !core

package cli

import (
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/urfave/cli/v2"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // as upstream's kubectl has
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	basecli "k8s.io/component-base/cli"
	"k8s.io/component-base/logs"
	kubectl "k8s.io/kubectl/pkg/cmd"
	"k8s.io/kubectl/pkg/cmd/plugin"
	kubectlutil "k8s.io/kubectl/pkg/cmd/util"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/pki"
)

func runKubectl(c *cli.Context, args []string) error {
	streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
	flags := genericclioptions.NewConfigFlags(true).WithDeprecatedPasswordFlag().WithDiscoveryBurst(300).WithDiscoveryQPS(50).
		WithWarningPrinter(streams)

	s := sources(c)
	args, dirFlag := takeFlag(args, "--data-dir")
	args, s.File = takeFlag(args, "--config")
	if dirFlag != "" {
		s.Flags["data-dir"] = []string{dirFlag}
	}
	if dirFlag != "" || s.File != "" || !aimedElsewhere(args) {
		dir, err := findDataDir(s)
		if err != nil {
			return err
		}
		path, unusable := kubeconfigFor(dir, args)
		// Plugins find it in the variable, which cannot hold a path with a colon.
		if strings.ContainsRune(path, os.PathListSeparator) {
			*flags.KubeConfig = path
		} else if err := os.Setenv(clientcmd.RecommendedConfigPathEnvVar, path); err != nil {
			return err
		}
		if isAgent(s) {
			unusable = admin.OnAgent
		} else if os.IsNotExist(unusable) {
			unusable = admin.NotRunning(dir)
		}
		// Without a kubeconfig, kubectl would try localhost:8080. Commands that need no server still work.
		if unusable != nil {
			flags.WrapConfigFn = func(config *rest.Config) *rest.Config {
				config.Wrap(func(http.RoundTripper) http.RoundTripper { return exitOnUse{unusable} })
				return config
			}
		}
	}

	os.Args = append([]string{"kubectl"}, args...)
	_, _ = logs.GlogSetter(kubectl.GetLogVerbosity(os.Args)) // kubectl reports a bad -v itself
	command := kubectl.NewDefaultKubectlCommandWithArgs(kubectl.KubectlOptions{
		PluginHandler: kubectl.NewDefaultPluginHandler(plugin.ValidPluginFilenamePrefixes),
		Arguments:     os.Args, ConfigFlags: flags, IOStreams: streams,
	})
	kubectlutil.CheckErr(basecli.RunNoErrOutput(command)) // exits with kubectl's own codes
	return nil
}

// takeFlag removes one of lite's flags from before any "--", and returns its value.
func takeFlag(args []string, name string) (rest []string, value string) {
	for i, arg := range args {
		if arg == "--" {
			break
		}
		if arg == name && i+1 < len(args) {
			return slices.Concat(args[:i], args[i+2:]), args[i+1]
		}
		if value, ok := strings.CutPrefix(arg, name+"="); ok {
			return slices.Concat(args[:i], args[i+1:]), value
		}
	}
	return args, ""
}

// aimedElsewhere reports whether the user chose a cluster in one of kubectl's own ways.
func aimedElsewhere(args []string) bool {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	kubeconfig, server, context := flags.String("kubeconfig", "", ""), flags.StringP("server", "s", "", ""),
		flags.String("context", pki.Context, "")
	_ = flags.Parse(args) // kubectl reports what is wrong
	return os.Getenv(clientcmd.RecommendedConfigPathEnvVar) != "" || *kubeconfig != "" || *server != "" || *context != pki.Context
}

// exitOnUse gives one clear message where kubectl would retry and log each try.
type exitOnUse struct{ err error }

func (e exitOnUse) RoundTrip(*http.Request) (*http.Response, error) {
	kubectlutil.CheckErr(e.err)
	return nil, e.err
}
