package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/datastore/encryption"
	"github.com/lite/lite/pkg/pki"
	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/stores"
)

// storedSecrets returns a reader of all that a store has of Secrets: in PostgreSQL, their history too.
func storedSecrets(t *testing.T, store *stores.Store) func() []byte {
	if strings.HasPrefix(store.Endpoint, "http") {
		client := etcdClient(t, store)
		return func() (all []byte) {
			for _, kv := range h.Must(client.Get(t.Context(), "/registry/secrets/", clientv3.WithPrefix())).Kvs {
				all = append(all, kv.Value...)
			}
			return all
		}
	}
	conn := session(t, store.Endpoint, "SELECT")
	return func() (all []byte) {
		const query = `SELECT string_agg(coalesce(value, '') || coalesce(old_value, ''), '') FROM kine WHERE name LIKE '/registry/secrets/%'`
		if err := conn.QueryRow(t.Context(), query).Scan(&all); err != nil {
			t.Fatal(err)
		}
		return all
	}
}

func TestAStoreOnAnotherMachineIsVerified(t *testing.T) {
	t.Parallel()
	check := func(endpoint string) h.Result {
		return h.Lite(t, "config", "print", "--cluster-secret="+stores.Secret, "--datastore-endpoint="+endpoint)
	}
	check("https://one.invalid:2379,http://two.invalid:2379").Expect(t, 2, "two.invalid", "https://")
	check("http://localhost:2379,http://[::1]:2379").Expect(t, 0)

	donor := h.Start(t, "--role=api")
	donor.Stop(t)
	// This address leads to the test's own database, and is not one of loopback.
	afar := func(store *stores.Store) string {
		return "--datastore-endpoint=" + strings.Replace(store.Endpoint, "127.0.0.1", "0.0.0.0", 1)
	}
	plain := stores.Postgres(t, stores.Options{}).Start()
	s := launch(t, plain.With(afar(plain))...)
	h.Eventually(t, "no fallback to plain text", s.LogHas("turn ssl on"))
	s.Kill()
	secure := stores.Postgres(t, stores.Options{TLS: new(pki.In(donor.Dir.PKI()))}).Start()
	s = launch(t, afar(secure), "--cluster-secret="+stores.Secret)
	h.Eventually(t, "its certificate to be refused", s.LogHas("give its authority"))
	s.Kill()
	s = h.Start(t, plain.With("--role=api", afar(plain)+"?sslmode=disable")...)
	if !strings.Contains(s.Log(), "can pass for PostgreSQL") {
		t.Error("there is no warning")
	}
}

func TestEncryptionBeginsLaterAndRotatesWhileServersRun(t *testing.T) {
	onEach(t, stores.Options{}, func(t *testing.T, store *stores.Store) {
		flags := store.Start().With("--role=api", "--datastore-history=4s")
		first, stored := h.Start(t, append(flags, "--secrets-encryption=false")...), storedSecrets(t, store)
		first.Kubectl(t, "create", "secret", "generic", "early", "--from-literal=password=correct-horse")
		if !bytes.Contains(stored(), []byte("correct-horse")) {
			t.Fatal("the test cannot see plain text")
		}
		gone := func(text string) {
			h.Eventually(t, text+" to leave the store", func() error {
				if bytes.Contains(stored(), []byte(text)) {
					return errors.New("it is there")
				}
				return nil
			})
		}
		second := h.Start(t, append(flags, "--secrets-encryption")...)
		gone("correct-horse")
		_, rest, _ := bytes.Cut(stored(), []byte("secretbox:v1:"))
		oldKey, _, _ := bytes.Cut(rest, []byte(":"))
		second.Lite(t, "secrets-encrypt", "rotate").Expect(t, 0, "kept for reading")
		for i, s := range []*h.Server{first, second} {
			s.Kubectl(t, "create", "secret", "generic", fmt.Sprint("late-", i), "--from-literal=password=correct-horse")
		}
		for _, s := range []*h.Server{first, second} {
			if got := s.Kubectl(t, "get", "secrets", "-o", "jsonpath={..data.password}"); strings.Count(got, "Y29ycmVjdC1ob3JzZQ==") != 3 {
				t.Errorf("got %s", got)
			}
		}
		gone(string(oldKey))
		gone("correct-horse")

		t.Log("a configuration of the user's own can take over, if it has the key")
		second.Stop(t)
		own := h.WriteFile(t, filepath.Join(t.TempDir(), "own"), string(h.Must(os.ReadFile(encryption.Path(second.Dir)))))
		second = h.StartIn(t, second.Dir, append(flags, "--kube-apiserver-arg=encryption-provider-config="+own)...)
		second.KubectlShows(t, "Y29ycmVjdC1ob3JzZQ==", "get", "secret", "early", "-o", "yaml")
	})
}

func TestKeysAreReplacedAfterALeak(t *testing.T) {
	onEach(t, stores.Options{}, func(t *testing.T, store *stores.Store) {
		flags := store.Start().With("--role=api")
		running, stopped := h.Start(t, flags...), h.Start(t, flags...)
		stopped.Stop(t)
		running.Kubectl(t, "create", "secret", "generic", "kept", "--from-literal=password=correct-horse")
		if bytes.Contains(storedSecrets(t, store)(), []byte("correct-horse")) {
			t.Error("a new cluster does not encrypt Secrets")
		}
		running.Kubectl(t, "create", "serviceaccount", "app")
		token, certificate := strings.TrimSpace(running.Kubectl(t, "create", "token", "app")), running.REST
		oldCA := h.Must(os.ReadFile(pki.In(running.Dir.PKI()).ClientCA.Cert))
		running.Kubectl(t, "-n=kube-system", "create", "secret", "generic", "bootstrap-token-leaked",
			"--type=bootstrap.kubernetes.io/token",
			"--from-literal=token-id=leaked", "--from-literal=token-secret=0123456789abcdef",
			"--from-literal=usage-bootstrap-authentication=true")
		running.Kubectl(t, "-n=kube-system", "create", "secret", "generic", "neighbour")

		file := h.WriteFile(t, filepath.Join(t.TempDir(), "secret"), "a-secret-that-has-not-leaked\n")
		running.Lite(t, "datastore", "replace-keys", "--datastore-endpoint="+store.Endpoint,
			"--cluster-secret=not-the-secret-of-the-cluster").
			Expect(t, 2, "cluster-secret")
		running.Kubectl(t, "-n=kube-system", "get", "secret", "bootstrap-token-leaked")
		running.Lite(t, append([]string{"datastore", "replace-keys", "--new-cluster-secret-file=" + file}, store.Flags...)...).Expect(t, 0)
		if code := running.Wait(t).ExitCode(); code != 1 {
			t.Errorf("the server ends with %d, and systemd starts it again after 1", code)
		}
		h.Run(t, h.ServerCommand(t, h.NewDir(t), flags...)).Expect(t, 2, "cluster-secret")
		for _, old := range []*h.Server{running, stopped} {
			s := h.StartIn(t, old.Dir, "--role=api", "--datastore-endpoint="+store.Endpoint, "--cluster-secret-file="+file)
			leaked := rest.CopyConfig(s.REST)
			leaked.CertData, leaked.KeyData = certificate.CertData, certificate.KeyData
			for _, as := range []*rest.Config{leaked, s.WithToken(token)} {
				if got := h.WhoAmI(t, as); got != "Unauthorized" {
					t.Errorf("old credentials give %q", got)
				}
			}
			if got := s.Kubectl(t, "-n=kube-system", "get", "secrets", "-o", "name"); strings.TrimSpace(got) != "secret/neighbour" {
				t.Errorf("the join token alone should be gone, and there are:\n%s", got)
			}
			if bytes.Equal(s.REST.CAData, certificate.CAData) {
				t.Error("the server authority is the same")
			}
			s.KubectlShows(t, "Y29ycmVjdC1ob3JzZQ==", "get", "secret", "kept", "-o", "yaml")
			trusted := []string{
				"-n=kube-system", "get", "cm", "extension-apiserver-authentication", "-o", "jsonpath={.data.client-ca-file}",
			}
			s.KubectlShows(t, "CERTIFICATE", trusted...)
			if strings.Contains(s.Kubectl(t, trusted...), string(oldCA)) {
				t.Error("aggregated API servers still trust the old authority")
			}
		}
	})
}

func TestKeysAreReplacedAgainAfterAnOlderDumpIsRestored(t *testing.T) {
	t.Parallel()
	store := stores.Postgres(t, stores.Options{}).Start()
	flags := store.With("--role=api")
	s := h.Start(t, flags...)
	trusted := []string{"-n=kube-system", "get", "cm", "extension-apiserver-authentication", "-o", "jsonpath={.data.client-ca-file}"}
	s.KubectlShows(t, "CERTIFICATE", trusted...)
	s.Kubectl(t, "create", "secret", "generic", "kept", "--from-literal=password=correct-horse")
	leaked, leakedCA := s.REST, h.Must(os.ReadFile(pki.In(s.Dir.PKI()).ClientCA.Cert))
	s.Stop(t)
	restore := save(t, store)
	replace := append([]string{"datastore", "replace-keys"}, store.Flags...)
	s.Lite(t, replace...).Expect(t, 0)
	h.StartIn(t, s.Dir, flags...).Stop(t)

	restore()
	s.Lite(t, replace...).Expect(t, 0)
	if err := os.RemoveAll(s.Dir.PKI()); err != nil {
		t.Fatal(err)
	}
	s = h.StartIn(t, s.Dir, flags...)
	as := rest.CopyConfig(s.REST)
	as.CertData, as.KeyData = leaked.CertData, leaked.KeyData
	if got := h.WhoAmI(t, as); got != "Unauthorized" {
		t.Errorf("the leaked certificate gives %q", got)
	}
	s.KubectlShows(t, "Y29ycmVjdC1ob3JzZQ==", "get", "secret", "kept", "-o", "yaml")
	s.KubectlShows(t, "CERTIFICATE", trusted...)
	if strings.Contains(s.Kubectl(t, trusted...), string(leakedCA)) {
		t.Error("aggregated API servers still trust the leaked authority")
	}
}
