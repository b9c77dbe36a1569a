package device

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lite/lite/pkg/status"
	h "github.com/lite/lite/test/harness"
)

// expectClock makes an object with the server's first clients, and checks the time that it is given.
func expectClock(t *testing.T, s *h.Server, want time.Time) {
	t.Helper()
	made := h.Must(s.Client.CoreV1().ConfigMaps("default").Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "at-"},
	}, metav1.CreateOptions{}))
	if made.CreationTimestamp.Sub(want).Abs() > time.Hour {
		t.Fatalf("the server's clock says %v, not %v", made.CreationTimestamp, want)
	}
}

func TestClockSays1970ThenTodayThenGoesBack(t *testing.T) {
	t.Parallel()
	epoch := time.Unix(5, 0)
	s, clock := startAt(t, h.NewDir(t), epoch, "--node=simulated")
	s.Lite(t, "status").Expect(t, 0, "the clock says 1970-01-01")
	kubeconfig := h.Must(os.ReadFile(s.Dir.Kubeconfig()))

	for i, now := range []time.Time{epoch, time.Now(), time.Now().Add(-10 * time.Hour)} {
		clock.Set(now)
		expectClock(t, s, now)
		expectWork(t, s, fmt.Sprint("app-", i))
		name := fmt.Sprint("file-", i)
		h.WriteFile(t, filepath.Join(s.Dir.Manifests(), name+".yaml"), "{apiVersion: v1, kind: ConfigMap, metadata: {name: "+name+"}}")
		s.KubectlShows(t, name, "get", "configmaps")
		s.Lite(t, "status").Expect(t, 0, fmt.Sprint(i+1, " ready"))
	}
	if !bytes.Equal(kubeconfig, h.Must(os.ReadFile(s.Dir.Kubeconfig()))) {
		t.Error("the kubeconfig changed")
	}
}

func TestClockIsFarAheadAtFirstBoot(t *testing.T) {
	t.Parallel()
	s, clock := startAt(t, h.NewDir(t), time.Now().AddDate(70, 0, 0))
	clock.Set(time.Now())
	expectClock(t, s, time.Now())
	s.Lite(t, "status").Expect(t, 0)
}

func TestOutlivesItsCertificates(t *testing.T) {
	t.Parallel()
	exported := filepath.Join(t.TempDir(), "kubeconfig")
	s, clock := startAt(t, h.NewDir(t), time.Now(), "--node=simulated", "--write-kubeconfig", exported)
	first := s.REST
	watch := h.Must(s.Client.CoreV1().Secrets("default").Watch(t.Context(), metav1.ListOptions{}))
	defer watch.Stop()

	renewedAt := func(now time.Time) {
		t.Helper()
		h.Eventually(t, "the renewal", func() error {
			s.Connect(t)
			if !served(s).NotAfter.After(now.AddDate(9, 0, 0)) {
				return fmt.Errorf("the serving certificate ends at %v", served(s).NotAfter)
			}
			report := s.Status(t)
			for _, c := range report.Certificates {
				if !c.Authority && !c.Expires.After(now.AddDate(9, 0, 0)) {
					return fmt.Errorf("%s ends at %v", c.Name, c.Expires)
				}
			}
			if report.State != status.Ready || !bytes.Equal(h.Must(os.ReadFile(exported)), h.Must(os.ReadFile(s.Dir.Kubeconfig()))) {
				return fmt.Errorf("the kubeconfigs differ, or there are problems: %v", report.Problems)
			}
			return nil
		})
		s.Connect(t)
		expectClock(t, s, now)
		expectWork(t, s, fmt.Sprint("app-", now.Year()))
	}

	// A copy of the kubeconfig lasts for years after its renewal, but not for ever.
	for _, c := range []struct {
		years int
		first string
	}{{6, "system:admin"}, {30, "Unauthorized"}} {
		now := time.Now().AddDate(c.years, 0, 0)
		clock.Set(now)
		renewedAt(now)
		if got := h.WhoAmI(t, first); got != c.first {
			t.Errorf("after %d years, the first kubeconfig gives %q", c.years, got)
		}
	}
	s.Kubectl(t, "create", "secret", "generic", "late")
	if event := <-watch.ResultChan(); event.Type != "ADDED" {
		t.Errorf("the watch of thirty years ago gives %v", event)
	}

	s.Stop(t)
	outOfTheDrawer := time.Now().AddDate(60, 0, 0)
	s, _ = startAt(t, s.Dir, outOfTheDrawer, "--node=simulated", "--write-kubeconfig", exported)
	renewedAt(outOfTheDrawer)
}
