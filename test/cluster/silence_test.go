package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/stores"
)

// session runs SQL, and stays connected until the test ends.
func session(t *testing.T, endpoint, sql string) *pgx.Conn {
	t.Helper()
	conn := h.Must(pgx.Connect(t.Context(), endpoint))
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	h.Must(conn.Exec(t.Context(), sql))
	return conn
}

// awaitCaughtUp returns once a server takes a write, has it in its watch cache, and is ready.
func awaitCaughtUp(t *testing.T, s *h.Server) {
	t.Helper()
	began, maps := time.Now(), s.Client.CoreV1().ConfigMaps("default")
	h.Eventually(t, "the server to catch up", func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		made, err := maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "probe-"}}, metav1.CreateOptions{})
		if err == nil {
			_, err = maps.Get(ctx, made.Name, metav1.GetOptions{ResourceVersion: made.ResourceVersion})
		}
		if err == nil {
			_, err = s.Client.Discovery().RESTClient().Get().AbsPath("/readyz").DoRaw(ctx)
		}
		return err
	})
	t.Log("caught up after", time.Since(began))
}

func awaitProblem(t *testing.T, s *h.Server, phrase string) {
	t.Helper()
	h.Eventually(t, "status to say "+phrase, func() error {
		if problem := s.Healthy(t); problem == nil || !strings.Contains(problem.Error(), phrase) {
			return fmt.Errorf("it has: %w", problem)
		}
		return nil
	})
}

func TestATransactionThatAVanishedServerLeftOpen(t *testing.T) {
	t.Parallel()
	store := stores.Postgres(t, stores.Options{}).Start()
	s := h.Start(t, store.With("--role=api")...)
	session(t, store.Endpoint, `BEGIN; INSERT INTO kine (name, created, deleted, prev_revision, lease) VALUES ('/orphan', 1, 0, 0, 0)`)
	h.Must(s.Client.CoreV1().ConfigMaps("default").Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "behind"}},
		metav1.CreateOptions{}))
	h.Eventually(t, "the server not to be ready", func() error {
		if _, err := s.Client.Discovery().RESTClient().Get().AbsPath("/readyz/lite-revision").DoRaw(t.Context()); err == nil ||
			!strings.Contains(err.Error(), "internal server error") {
			return errors.Join(errors.New("the check does not fail"), err)
		}
		return nil
	})
	awaitCaughtUp(t, s)
	s.KubectlShows(t, "behind", "get", "configmaps")
}

func TestAFailoverThatSendsNoReset(t *testing.T) {
	onEach(t, stores.Options{}, func(t *testing.T, store *stores.Store) {
		relay := store.Start().Relay(t)
		s := h.Start(t, append(relay.Flags, "--role=api")...)
		relay.Silence()
		awaitCaughtUp(t, s)
		h.Eventually(t, "health", func() error { return s.Healthy(t) })
	})
}
