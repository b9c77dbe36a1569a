package helm

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/controllers/helm/job"
	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
)

// Previewer renders charts for lite's verbs, and changes nothing.
type Previewer struct {
	// Admin is nil where there is no cluster. Only a local chart that needs nothing from one is then rendered.
	Admin  *rest.Config
	Static string
}

// Preview returns a release's manifests as they are and as they would be. declared gives the JSON of an object of the files, or nil.
func (p Previewer) Preview(ctx context.Context, hc *chart.HelmChart, declared func(parse.Key) []byte) (before, after string, err error) {
	in, action := &inputs{chart: hc, config: &chart.Config{}, declared: declared, static: p.Static}, job.Render
	hasConfig := in.fromFiles(parse.Kind{Group: chart.Group, Kind: chart.ConfigKind}, hc.Name, in.config)
	if p.Admin == nil {
		if hc.Spec.Path("/") == "" && hc.Spec.ChartContent == "" || len(hc.Spec.ValuesSecrets)+len(in.config.Spec.ValuesSecrets) > 0 {
			return "", "", nil
		}
	} else {
		in.client, action = kubernetes.NewForConfigOrDie(p.Admin), job.Preview
		if !hasConfig {
			in.config, err = getConfig(ctx, dynamic.NewForConfigOrDie(p.Admin), hc)
			if err != nil {
				return "", "", err
			}
		}
	}
	j, err := in.job(ctx, action)
	if err == nil && p.Admin != nil {
		j.Access, err = in.access(ctx)
	}
	if err != nil {
		return "", "", err
	}
	result := job.Run(ctx, j, p.Admin)
	if result.Error != "" {
		return "", "", errors.New(result.Error)
	}
	return result.Before, result.After, nil
}

// getConfig returns nil if there is none.
func getConfig(ctx context.Context, client dynamic.Interface, hc *chart.HelmChart) (*chart.Config, error) {
	object, err := client.Resource(chart.ConfigResource).Namespace(hc.Namespace).Get(ctx, hc.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return convert[chart.Config](object)
}
