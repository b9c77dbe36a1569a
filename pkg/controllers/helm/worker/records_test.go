package worker

import (
	"errors"
	"testing"

	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/lite/lite/pkg/manifest/chart"
)

func TestHelmGetsNoUntrustedRevision(t *testing.T) {
	refusal := errors.New("refused")
	for mark, want := range map[string]error{"": nil, "true": refusal} {
		store := storage.Init(trusted{driver.NewSecrets(fake.NewClientset().CoreV1().Secrets("a")), refusal})
		if err := store.Create(&release.Release{
			Name: "app", Version: 1, Info: &release.Info{Status: common.StatusDeployed}, Labels: map[string]string{chart.LabelUntrusted: mark},
		}); err != nil {
			t.Fatal(err)
		}
		_, errGet := store.Get("app", 1)
		_, errQuery := store.History("app")
		_, errList := store.ListReleases()
		if !errors.Is(errGet, want) || !errors.Is(errQuery, want) || !errors.Is(errList, want) {
			t.Errorf("want %v, got %v, %v and %v", want, errGet, errQuery, errList)
		}
	}
}

func TestARevisionWhoseRollbackFailedCountsAsFailed(t *testing.T) {
	var h history
	for _, status := range []common.Status{common.StatusFailed, common.StatusSuperseded, common.StatusDeployed, common.StatusFailed} {
		h = append(h, &release.Release{Info: &release.Info{Status: status}})
	}
	if got := h.failed(); len(got) != 2 || got[1] != h[1] {
		t.Errorf("got %d revisions, want the newest two", len(got))
	}
}
