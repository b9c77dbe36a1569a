package worker

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"helm.sh/helm/v4/pkg/action"
	anychart "helm.sh/helm/v4/pkg/chart"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/lite/lite/pkg/manifest/chart"
)

// load gets the chart, and refuses one that `helm install` would.
func (w *worker) load() (*helmchart.Chart, error) {
	loaded, err := w.read()
	if err != nil {
		return nil, err
	}
	if loaded.Metadata.Type == "library" {
		return nil, errors.New("it is a library chart, which cannot be installed: move it into the charts folder of one that uses it")
	}
	var needs []anychart.Dependency
	for _, dependency := range loaded.Metadata.Dependencies {
		needs = append(needs, dependency)
	}
	if err := action.CheckDependencies(loaded, needs); err != nil {
		return nil, fmt.Errorf("%w: run `helm dependency build` on it first", err)
	}
	return loaded, nil
}

func (w *worker) read() (*helmchart.Chart, error) {
	if w.Path != "" {
		loaded, err := loader.Load(w.Path)
		// Half a folder is a valid chart, and would delete the objects of the other half.
		if now, unread := chart.Digest(w.Path); unread != nil {
			return nil, unread
		} else if now != w.Source {
			return nil, fmt.Errorf("%s is no longer as lite read it: let its copy finish, or remove its .skip marker", w.Path)
		}
		return loaded, err
	}
	archive, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(w.Spec.ChartContent), ""))
	if err != nil {
		return nil, fmt.Errorf("chartContent is not base64: %w", err)
	}
	if len(archive) == 0 {
		archive, err = w.download()
		if err != nil {
			return nil, fmt.Errorf("downloading the chart: %w", err)
		}
	}
	loaded, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return nil, fmt.Errorf("the archive is not a valid chart: %w", err)
	}
	return loaded, nil
}
