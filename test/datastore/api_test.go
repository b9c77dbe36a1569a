package datastore

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/datastore/encryption"
	"github.com/lite/lite/pkg/status"
	"github.com/lite/lite/test/datastore/smalldisk"
	"github.com/lite/lite/test/harness"
)

func wantExpiredWatch(t *testing.T, s *harness.Server, resourceVersion string) {
	t.Helper()
	w, err := configMaps(s).Watch(t.Context(), metav1.ListOptions{ResourceVersion: resourceVersion})
	if err == nil {
		defer w.Stop()
		err = apierrors.FromObject((<-w.ResultChan()).Object)
	}
	if !apierrors.IsResourceExpired(err) {
		t.Errorf("a watch from %s gives %v, want 410", resourceVersion, err)
	}
}

func TestHistoryThroughTheAPI(t *testing.T) {
	s := harness.Start(t, "--datastore-history=2s")
	first := create(t, s, "a")
	create(t, s, "b")

	t.Run("an old continue token gets 410", func(t *testing.T) {
		page := harness.Must(configMaps(s).List(t.Context(), metav1.ListOptions{Limit: 1}))
		create(t, s, "c")
		var err error
		until(t, "the token to expire", func() bool {
			_, err = configMaps(s).List(t.Context(), metav1.ListOptions{Limit: 1, Continue: page.Continue})
			return err != nil
		})
		if !apierrors.IsResourceExpired(err) {
			t.Fatalf("got %v", err)
		}
		// Upstream offers to go on from the same key at the current revision.
		next, err := configMaps(s).List(t.Context(), metav1.ListOptions{
			Limit: 1, Continue: err.(*apierrors.StatusError).ErrStatus.Continue,
		})
		if err != nil || next.Items[0].Name != "b" {
			t.Errorf("going on gives %v, %v", next, err)
		}
		_, err = configMaps(s).List(t.Context(), metav1.ListOptions{
			ResourceVersion: first.ResourceVersion, ResourceVersionMatch: metav1.ResourceVersionMatchExact,
		})
		if !apierrors.IsResourceExpired(err) {
			t.Errorf("a list at an old revision gives %v", err)
		}
	})

	t.Run("an old watch gets 410", func(t *testing.T) {
		wantExpiredWatch(t, s, first.ResourceVersion)
	})

	t.Run("a streaming list is complete and current", func(t *testing.T) {
		// The current revision is not that of any ConfigMap.
		s.Kubectl(t, "create", "serviceaccount", "unrelated")
		w := harness.Must(configMaps(s).Watch(t.Context(), metav1.ListOptions{
			SendInitialEvents: new(true), ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan, AllowWatchBookmarks: true,
		}))
		defer w.Stop()
		var names []string
		for e := range w.ResultChan() {
			object, ok := e.Object.(*corev1.ConfigMap)
			if !ok {
				t.Fatalf("got %v", e.Object)
			}
			if e.Type == watch.Bookmark && object.Annotations[metav1.InitialEventsAnnotationKey] == "true" {
				break
			}
			names = append(names, object.Name)
		}
		slices.Sort(names)
		if !slices.Equal(names, []string{"a", "b", "c", "kube-root-ca.crt"}) {
			t.Errorf("got %v", names)
		}
	})

	t.Run("status and metrics", func(t *testing.T) {
		s.Lite(t, "status").Expect(t, 0, "Datastore:", "WAL", "compaction lag")
		s.Lite(t, "status", "-o", "json").Expect(t, 0, `"sizeBytes"`, `"walBytes"`, `"compactionLag"`)
		for _, name := range []string{"size_bytes", "wal_size_bytes", "revision", "compact_revision", "commits_total"} {
			if s.Metric(t, "lite_datastore_"+name) == 0 {
				t.Errorf("%s is zero", name)
			}
		}
		s.Metric(t, "lite_datastore_compaction_lag_revisions")
	})

	t.Run("only an administrator gets a backup or a rotation", func(t *testing.T) {
		token := strings.TrimSpace(s.Kubectl(t, "create", "token", "default"))
		for want, config := range map[int]*rest.Config{http.StatusForbidden: s.WithToken(token), http.StatusUnauthorized: s.WithToken("")} {
			for _, path := range []string{backup.CreatePath, backup.DownloadPath, encryption.RotatePath} {
				var code int
				kubernetes.NewForConfigOrDie(config).Discovery().RESTClient().Post().AbsPath(path).Do(t.Context()).StatusCode(&code)
				if code != want {
					t.Errorf("%s gives %d, want %d", path, code, want)
				}
			}
		}
	})

	t.Run("a kill loses no acknowledged write", func(t *testing.T) {
		var acknowledged sync.Map
		var writers sync.WaitGroup
		for id := range 8 {
			writers.Go(func() {
				for i := 0; ; i++ {
					name := fmt.Sprint("load-", id, "-", i)
					if _, err := configMaps(s).Create(t.Context(), configMap(name), metav1.CreateOptions{}); err != nil {
						return
					}
					acknowledged.Store(name, true)
				}
			})
		}
		until(t, "some writes", func() bool { _, ok := acknowledged.Load("load-0-50"); return ok })
		s.Kill()
		writers.Wait()
		s := harness.StartIn(t, s.Dir)
		for _, stored := range harness.Must(configMaps(s).List(t.Context(), metav1.ListOptions{})).Items {
			acknowledged.Delete(stored.Name)
		}
		for name := range acknowledged.Range {
			t.Errorf("%s is lost", name)
		}
		wantExpiredWatch(t, s, first.ResourceVersion)
	})
}

func TestFullDiskThroughTheAPI(t *testing.T) {
	t.Setenv("LITE_BINARY", harness.Binary(t))
	if !smalldisk.Enter(t) {
		return
	}
	disk := smalldisk.Mount(t, t.TempDir(), 40)
	s := harness.StartIn(t, dirAt(disk, "data"), "--backup-interval=1s")
	create(t, s, "early")
	// The disk is too small for a backup that nobody asked for, but not for one by hand.
	until(t, "the skipped backup to be reported", func() bool { return s.Status(t).State == status.Degraded })
	s.Lite(t, "status").Expect(t, 3, "scheduled backup", "not enough space")
	s.Stop(t)
	takeBackup(t, s.Dir)

	s = harness.StartIn(t, s.Dir)
	free := smalldisk.Fill(t, disk)
	large := configMap("large")
	large.Data = map[string]string{"data": strings.Repeat("x", 900_000)}
	if _, err := configMaps(s).Create(t.Context(), large, metav1.CreateOptions{}); err == nil ||
		!strings.Contains(err.Error(), "is full: free some space") {
		t.Errorf("a write gives %v", err)
	}
	expect(t, s, map[string]bool{"early": true, "large": false})
	s.Lite(t, "status").Expect(t, 3, "is full")
	s.Lite(t, "backup", "create").Expect(t, 1, "not enough space")

	free()
	harness.Must(configMaps(s).Create(t.Context(), large, metav1.CreateOptions{}))
	s.Lite(t, "status").Expect(t, 0)
	s.Stop(t)
}
