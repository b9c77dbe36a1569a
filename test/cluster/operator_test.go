package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/stores"
)

func etcdClient(t *testing.T, store *stores.Store) *clientv3.Client {
	client := h.Must(clientv3.New(clientv3.Config{Endpoints: []string{store.Endpoint}, Logger: zap.NewNop()}))
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestAStoreThatTakesNoWritesIsNamed(t *testing.T) {
	onEach(t, stores.Options{}, func(t *testing.T, store *stores.Store) {
		s := h.Start(t, store.Start().With("--role=api")...)
		phrase, refuse := "PostgreSQL is read-only", func(on bool) {
			admin := session(t, store.Endpoint, fmt.Sprint("ALTER SYSTEM SET default_transaction_read_only = ", on))
			h.Must(admin.Exec(t.Context(), "SELECT pg_reload_conf()"))
		}
		if strings.HasPrefix(store.Endpoint, "http") {
			client := etcdClient(t, store)
			phrase, refuse = "etcd is full", func(on bool) {
				member := h.Must(client.Status(t.Context(), store.Endpoint)).Header.MemberId
				request := &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, Alarm: pb.AlarmType_NOSPACE, MemberID: member}
				if on {
					request.Action = pb.AlarmRequest_ACTIVATE
				}
				h.Must(pb.NewMaintenanceClient(client.ActiveConnection()).Alarm(t.Context(), request))
			}
		}
		refuse(true)
		awaitProblem(t, s, phrase)
		refuse(false)
		awaitCaughtUp(t, s)
		h.Eventually(t, "health", func() error { return s.Healthy(t) })
	})
}

func TestASpaceInTheURL(t *testing.T) {
	t.Parallel()
	store := stores.Postgres(t, stores.Options{}).Start()
	h.Start(t, store.With("--role=api", "--datastore-endpoint="+store.Endpoint+"?options=-c%20application_name%3Dspaced")...)
	var sessions int
	const count = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'spaced'"
	if err := session(t, store.Endpoint, "SELECT").QueryRow(t.Context(), count).Scan(&sessions); err != nil || sessions < 2 {
		t.Errorf("%d sessions have the option: %v", sessions, err)
	}
}

func TestPgBouncerInTransactionMode(t *testing.T) {
	t.Parallel()
	store := stores.Postgres(t, stores.Options{}).Start()
	session(t, strings.TrimSuffix(store.Endpoint, "lite")+"postgres", "CREATE DATABASE lite")
	s := h.Start(t, append(store.PgBouncer(t), "--datastore-history=5s")...)
	writes := startLoad(t, s)
	awaitControllers(t, s, "pooled")
	writes.finish(t, s)
	if strings.Contains(s.Log(), "SQLSTATE") {
		t.Error("a statement has failed")
	}
}

func TestClientsListAfreshAfterTheDatabaseIsRestored(t *testing.T) {
	onEach(t, stores.Options{}, func(t *testing.T, store *stores.Store) {
		flags := store.Start().With("--role=api")
		s := h.Start(t, flags...)
		restore := save(t, store)
		startLoad(t, s).finish(t, s)
		seen := h.Must(s.Client.CoreV1().ConfigMaps("default").List(t.Context(), metav1.ListOptions{})).ResourceVersion
		s.Stop(t)
		restore()
		s = h.StartIn(t, s.Dir, flags...)
		expectExpired(t, s, seen)
		awaitCaughtUp(t, s)
	})
}

func TestObjectsTooLargeForEtcd(t *testing.T) {
	t.Parallel()
	s, store := h.Start(t, "--role=api"), stores.Etcd(t, stores.Options{MaxRequestBytes: 1 << 20}).Start()
	create := func(name string, size int) error {
		pod := h.Pod(name)
		pod.Spec.Containers[0].Args = []string{strings.Repeat("x", size)}
		_, err := s.Client.CoreV1().PodTemplates("default").Create(t.Context(),
			&corev1.PodTemplate{ObjectMeta: pod.ObjectMeta, Template: corev1.PodTemplateSpec{Spec: pod.Spec}}, metav1.CreateOptions{})
		return err
	}
	if err := create("huge", 1800_000); err == nil || !strings.Contains(err.Error(), "too large") {
		t.Errorf("SQLite takes what no default etcd would: %v", err)
	}
	for _, name := range []string{"one", "two"} {
		if err := create(name, 1500_000); err != nil {
			t.Fatal(err)
		}
	}
	file := filepath.Join(t.TempDir(), "backup")
	s.Lite(t, "backup", "create", "-o", file).Expect(t, 0)
	s.Stop(t)
	s.Lite(t, append(append([]string{"restore"}, store.Flags...), file)...).
		Expect(t, 1, "podtemplates/default/one", "podtemplates/default/two")
}

func TestAServerStopsWhenTheDatabaseGoesBackUnderIt(t *testing.T) {
	onEach(t, stores.Options{}, func(t *testing.T, store *stores.Store) {
		flags := store.Start().With("--role=api")
		s := h.Start(t, flags...)
		restore := save(t, store)
		startLoad(t, s).finish(t, s)
		list := h.Must(s.Client.CoreV1().ConfigMaps("default").List(t.Context(), metav1.ListOptions{}))
		seen := h.Must(strconv.ParseInt(list.ResourceVersion, 10, 64))
		h.Eventually(t, "the server to have looked", func() error {
			if known := s.Status(t).Datastore.Revision; known < seen {
				return fmt.Errorf("it knows of %d", known)
			}
			return nil
		})
		restore()
		if code := s.Wait(t).ExitCode(); code != 1 {
			t.Errorf("the server ends with %d, and systemd starts it again after 1", code)
		}
		if now := h.StartIn(t, s.Dir, flags...).Status(t).Datastore.Revision; now <= seen {
			t.Errorf("the revision is %d, and clients have seen %d", now, seen)
		}
	})
}

// save copies a store's files, and returns what puts them back.
func save(t *testing.T, store *stores.Store) (restore func()) {
	replace := func(to, from string) {
		store.Stop()
		if err := os.RemoveAll(to); err != nil {
			t.Fatal(err)
		}
		h.Run(t, exec.Command("cp", "-a", from, to)).Expect(t, 0)
		store.Start()
	}
	saved := filepath.Join(t.TempDir(), "saved")
	replace(saved, store.Data)
	return func() { replace(store.Data, saved) }
}
