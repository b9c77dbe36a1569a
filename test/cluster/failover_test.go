package cluster

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/stores"
)

// An earlier copy of the files is what an asynchronous standby has when it is promoted.
func TestAFailoverThatLosesWritesIsNoticedBehindNewOnes(t *testing.T) {
	for name, firstNew := range map[string]string{"reused revisions": "max(id) + 1", "skipped revisions": "max(id) + 500"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := stores.Postgres(t, stores.Options{}).Start()
			flags := store.With("--role=api")
			s := h.Start(t, flags...)
			s.Kubectl(t, "create", "configmap", "kept")
			promote := save(t, store)
			awaitCaughtUp(t, s)
			s.Kubectl(t, "delete", "configmap", "kept")
			seen := s.Kubectl(t, "create", "configmap", "phantom", "-o", "jsonpath={.metadata.resourceVersion}")
			h.Eventually(t, "the server to have polled", func() error {
				if known := s.Status(t).Datastore.Revision; known < h.Must(strconv.ParseInt(seen, 10, 64)) {
					return fmt.Errorf("it knows of %d", known)
				}
				return nil
			})

			// Other servers write before this one looks again.
			pid := s.Status(t).PID
			signal := func(signal syscall.Signal) {
				if err := syscall.Kill(pid, signal); err != nil {
					t.Fatal(err)
				}
			}
			signal(syscall.SIGSTOP)
			func() {
				defer signal(syscall.SIGCONT)
				promote()
				session(t, store.Endpoint, `SELECT setval('kine_id_seq', `+firstNew+`, false) FROM kine;
					INSERT INTO kine (name, created, deleted, create_revision, prev_revision, lease, value)
					SELECT '/other/' || n, 1, 0, 0, 0, 0, 'x' FROM generate_series(1, 500) n`)
			}()
			if code := s.Wait(t).ExitCode(); code != 1 || !strings.Contains(s.Log(), "has gone back") {
				t.Fatalf("the server ends with %d: it must name the loss, and systemd starts it again after 1", code)
			}

			s = h.StartIn(t, s.Dir, flags...)
			if got := s.Kubectl(t, "get", "configmaps"); !strings.Contains(got, "kept") || strings.Contains(got, "phantom") {
				t.Errorf("the list is not the database's:\n%s", got)
			}
			if now := s.Status(t).Datastore.CompactRevision; now <= h.Must(strconv.ParseInt(seen, 10, 64)) {
				t.Errorf("the history begins at %d, and clients have seen %s", now, seen)
			}
			expectExpired(t, s, seen)
		})
	}
}

// expectExpired fails the test unless a client that watches from a revision is told to list afresh.
func expectExpired(t *testing.T, s *h.Server, revision string) {
	t.Helper()
	options := metav1.ListOptions{ResourceVersion: revision, TimeoutSeconds: new(int64(10))}
	w, err := s.Client.CoreV1().ConfigMaps("default").Watch(t.Context(), options)
	if err == nil {
		defer w.Stop()
		if event := <-w.ResultChan(); event.Type == watch.Error {
			err = apierrors.FromObject(event.Object)
		}
	}
	if !apierrors.IsResourceExpired(err) {
		t.Errorf("a watch from revision %s is not told to list: %v", revision, err)
	}
}
