package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/lite/lite/pkg/postmortem"
)

const (
	explainTimeout = 30 * time.Second
	mostPodsShown  = 20
)

// explainFailure prints the pods that are not ready, and fills artifacts unless that is nil.
func explainFailure(ctx context.Context, out io.Writer, config *rest.Config, artifacts *postmortem.Artifacts) error {
	ctx, cancel := context.WithTimeout(ctx, explainTimeout)
	defer cancel()
	client, err := typed.NewForConfig(config)
	if err != nil {
		return err
	}
	lines, err := postmortem.Unready(ctx, client)
	if err != nil {
		return err
	}
	for i, line := range lines {
		if i == mostPodsShown {
			_, _ = fmt.Fprintf(out, "lite: not ready: %d more\n", len(lines)-i)
			break
		}
		_, _ = fmt.Fprintln(out, "lite: not ready:", line)
	}
	if artifacts == nil {
		return nil
	}
	return artifacts.Save(ctx, config, lines)
}

// explainConfig is read before the command runs, as that may change the kubeconfig.
func explainConfig(kubeconfig string) (*rest.Config, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS, config.Timeout, config.WarningHandler = -1, explainTimeout, rest.NoWarnings{}
	return config, nil
}
