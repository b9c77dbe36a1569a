package datastore

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lite/lite/test/datastore/smalldisk"
	"github.com/lite/lite/test/harness"
)

// onSmallDisk returns "" in the run that only waits for the one inside.
func onSmallDisk(t *testing.T, mebibytes int) string {
	t.Setenv("LITE_BINARY", harness.Binary(t))
	if !smalldisk.Enter(t) {
		return ""
	}
	return smalldisk.Mount(t, t.TempDir(), mebibytes)
}

func rewrite(t *testing.T, s *harness.Server, name string, times, bytes int) {
	t.Helper()
	object := configMap(name)
	for i := range times {
		object.Data = map[string]string{"data": fmt.Sprintf("%0*d", bytes, i)}
		if _, err := configMaps(s).Update(t.Context(), object, metav1.UpdateOptions{}); err != nil {
			t.Fatalf("rewrite %d: %v", i, err)
		}
	}
}

func TestHistoryDoesNotFillTheDisk(t *testing.T) {
	disk := onSmallDisk(t, 64)
	if disk == "" {
		return
	}
	s := harness.StartIn(t, dirAt(disk, "data"))
	create(t, s, "busy")
	rewrite(t, s, "busy", 700, 100_000)
	must(t, configMaps(s).Delete(t.Context(), "busy", metav1.DeleteOptions{}))
	s.Lite(t, "status").Expect(t, 0)
}

func TestClusterCanBeMendedOnADiskThatAnotherHasFilled(t *testing.T) {
	disk := onSmallDisk(t, 64)
	if disk == "" {
		return
	}
	s := harness.StartIn(t, dirAt(disk, "data"), "--node=simulated")
	s.Kubectl(t, "create", "namespace", "greedy")
	s.Kubectl(t, "-n", "greedy", "create", "deployment", "app", "--image=example.invalid/app")
	s.KubectlShows(t, "[1]", "-n", "greedy", "get", "deployment", "app", "-o", "jsonpath=[{.status.availableReplicas}]")
	create(t, s, "busy")
	rewrite(t, s, "busy", 1, 100_000)
	large := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "large"}, Data: map[string]string{"data": strings.Repeat("x", 900_000)}}
	volume := smalldisk.Subdir(t, disk)
	fill := func() { smalldisk.Fill(t, smalldisk.Subdir(t, volume)) }

	fill()
	rewrite(t, s, "busy", 200, 100_000)
	if _, err := configMaps(s).Create(t.Context(), large, metav1.CreateOptions{}); err == nil || !strings.Contains(err.Error(), "is full") {
		t.Errorf("a large object gives %v", err)
	}
	s.Lite(t, "status").Expect(t, 3, "is full: free some space", "can be deleted")
	fill()
	s.Kubectl(t, "delete", "namespace", "greedy")

	t.Log("a backup goes to another disk, with the server running or stopped")
	fill()
	running := takeBackup(t, s.Dir, "--output", filepath.Join(t.TempDir(), "running"))
	s.Stop(t)
	fill()
	for _, archive := range []string{running, takeBackup(t, s.Dir, "--output", filepath.Join(t.TempDir(), "stopped"))} {
		err := verify(t, archive)
		must(t, err)
	}

	t.Log("it starts on the full disk, and recovers by itself once there is room")
	fill()
	s = harness.StartIn(t, s.Dir, "--node=simulated")
	must(t, configMaps(s).Delete(t.Context(), "busy", metav1.DeleteOptions{}))
	// The fillers are still open, so removing them would free nothing.
	for _, filler := range harness.Must(filepath.Glob(filepath.Join(volume, "*", ".filler"))) {
		must(t, os.Truncate(filler, 0))
	}
	harness.Eventually(t, "lite to be well", func() error { return s.Healthy(t) })
	harness.Must(configMaps(s).Create(t.Context(), large, metav1.CreateOptions{}))
}
