package worker

import (
	anyrelease "helm.sh/helm/v4/pkg/release"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"

	"github.com/lite/lite/pkg/manifest/chart"
)

// trusted hands Helm no revision that has the label chart.LabelUntrusted. The controller looks too, but one may come while Helm runs.
type trusted struct {
	driver.Driver
	refusal error
}

func (t trusted) Get(key string) (anyrelease.Releaser, error) {
	found, err := t.Driver.Get(key)
	if err != nil {
		return nil, err
	}
	if _, err := t.check([]anyrelease.Releaser{found}, nil); err != nil {
		return nil, err
	}
	return found, nil
}

func (t trusted) List(filter func(anyrelease.Releaser) bool) ([]anyrelease.Releaser, error) {
	return t.check(t.Driver.List(filter))
}

func (t trusted) Query(labels map[string]string) ([]anyrelease.Releaser, error) {
	return t.check(t.Driver.Query(labels))
}

func (t trusted) check(all []anyrelease.Releaser, err error) ([]anyrelease.Releaser, error) {
	for _, found := range all {
		if found.(*release.Release).Labels[chart.LabelUntrusted] != "" {
			return nil, t.refusal
		}
	}
	return all, err
}
