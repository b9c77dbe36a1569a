package cluster

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lite/lite/pkg/pki"
	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/stores"
)

func TestWaitsForTheStoreAndRidesOutItsRestart(t *testing.T) {
	// Any lite's keys will do for the store's TLS.
	donor := h.Start(t)
	donor.Stop(t)
	onEach(t, stores.Options{TLS: new(pki.In(donor.Dir.PKI()))}, func(t *testing.T, store *stores.Store) {
		s := launch(t, store.Flags...)
		h.Eventually(t, "the wait to be logged", s.LogHas("waiting"))
		waiting := s.Lite(t, "status")
		if !strings.Contains(waiting.Stdout, "127.0.0.1") {
			t.Errorf("status does not name the store: %v", waiting)
		}
		store.Start()
		s.WaitReady(t)

		writes := startLoad(t, s)
		store.Stop()
		h.Eventually(t, "status to tell", func() error {
			if problem := s.Healthy(t); problem == nil || !strings.Contains(problem.Error(), "datastore") {
				return fmt.Errorf("it has: %w", problem)
			}
			return nil
		})
		down := s.Lite(t, "status", "-o", "json")
		store.Start()
		writes.finish(t, s)
		awaitControllers(t, s, "after")
		h.Eventually(t, "health", func() error { return s.Healthy(t) })

		printed := h.Lite(t, append([]string{"config", "print"}, store.Flags...)...).Expect(t, 0, "127.0.0.1")
		s.Kubectl(t, "create", "secret", "generic", "kept", "--from-literal=key=value")
		backup := s.Lite(t, "backup", "create").Expect(t, 0)
		elsewhere := h.NewDir(t)
		h.Lite(t, "restore", "--data-dir", string(elsewhere), strings.TrimSpace(backup.Stdout)).Expect(t, 0)
		restored := h.StartIn(t, elsewhere)
		writes.expectKept(t, restored)
		restored.KubectlShows(t, "dmFsdWU=", "get", "secret", "kept", "-o", "yaml")
		noSecretsIn(t, waiting.String()+down.String()+printed.String()+backup.String()+s.Log())
		if strings.Contains(s.Log(), `{"level"`) {
			t.Error("the log has lines in another's format")
		}
	})
}

func TestAWrongPasswordIsNamedAndNotShown(t *testing.T) {
	t.Parallel()
	store := stores.Postgres(t, stores.Options{}).Start()
	s := launch(t, store.With("--datastore-endpoint="+strings.Replace(store.Endpoint, "@", "-wrong@", 1))...)
	h.Eventually(t, "the refusal", s.LogHas("password authentication failed"))
	noSecretsIn(t, s.Log()+s.Lite(t, "status").String())
	for _, broken := range []string{
		"postgres://lite:" + stores.Password + "@host/lite", "postgres://host:port/?password=" + stores.Password,
		"host=db password=" + stores.Password, "mysql://lite:" + stores.Password + "@host",
	} {
		noSecretsIn(t, h.Lite(t, "config", "print", "--cluster-secret="+stores.Secret, "--datastore-endpoint="+broken).Expect(t,
			2, "datastore-endpoint").String())
	}
}

func TestMovingUpIsABackupAndARestore(t *testing.T) {
	onEach(t, stores.Options{}, func(t *testing.T, store *stores.Store) {
		old := h.Start(t, "--secrets-encryption")
		h.WriteFile(t, filepath.Join(old.Dir.Manifests(), "kept.yaml"), "{apiVersion: v1, kind: ConfigMap, metadata: {name: kept}}")
		old.KubectlShows(t, "kept", "get", "configmaps")
		old.Kubectl(t, "create", "secret", "generic", "hidden", "--from-literal=a=b")
		awaitControllers(t, old, "before")
		token := strings.TrimSpace(old.Kubectl(t, "create", "token", "default"))
		list := []string{"get", "namespaces,deployments,pods,secrets,configmaps", "-o", "jsonpath={..uid} {..data.a}"}
		before, file := old.Kubectl(t, list...), filepath.Join(t.TempDir(), "backup")
		old.Lite(t, "backup", "create", "-o", file).Expect(t, 0)
		old.Stop(t)

		restore := append(append([]string{"restore"}, store.Start().Flags...), file)
		old.Lite(t, restore...).Expect(t, 0)
		moved, peer := h.StartIn(t, old.Dir, store.Flags...), h.Start(t, store.Flags...)
		for _, s := range []*h.Server{moved, peer} {
			if after := s.Kubectl(t, list...); after != before ||
				h.WhoAmI(t, s.WithToken(token)) != "system:serviceaccount:default:default" {
				t.Errorf("got  %s\nwant %s", after, before)
			}
		}
		awaitControllers(t, peer, "after")

		peer.Stop(t)
		peer.Lite(t, restore...).Expect(t, 1, "empty")
		t.Log("without its endpoint, the directory does not quietly go back to the old objects")
		moved.Stop(t)
		h.Run(t, h.ServerCommand(t, old.Dir)).Expect(t, 2, "datastore-endpoint")
	})
}
