package bootstrap

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/client/v3/kubernetes"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/datastore/encryption"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/pki"
)

const (
	// formerName is the entry among the record's files that lists the service account keys
	// that the cluster has had, by which a server tells new keys from another cluster's.
	formerName = "former"
	// trustKey is the ConfigMap from which aggregated API servers learn the client authorities. Upstream only ever adds to it.
	trustKey = registryPrefix + "configmaps/kube-system/extension-apiserver-authentication"
	// systemSecrets has the join tokens among them.
	systemSecrets = registryPrefix + "secrets/kube-system/"
)

func fingerprint(key []byte) []byte { return fmt.Appendf(nil, "%x\n", sha256.Sum256(key)) }

// updateRecord changes the record's files, and seals them under newSecret.
func updateRecord(ctx context.Context, client *kubernetes.Client, secret, newSecret string, change func(map[string][]byte) error) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	for {
		r, revision, err := get[record](ctx, client, recordKey)
		if err != nil {
			return err
		}
		if revision == 0 || r.Loading {
			return config.Errorf("datastore-endpoint: there is no whole cluster there: check the URL")
		}
		files, err := r.unseal(secret)
		if err == nil {
			err = change(files)
		}
		if err == nil {
			r, err = seal(files, newSecret)
		}
		if err != nil {
			return err
		}
		if written, err := put(ctx, client, recordKey, r, revision); written || err != nil {
			return err
		}
	}
}

func addSecretsKey(files map[string][]byte) (err error) {
	files[encryption.FileName], err = encryption.WithNewKey(files[encryption.FileName])
	return err
}

// ReplaceKeys gives the cluster new authorities, and new keys for tokens and Secrets, under newSecret.
// It deletes the join tokens. The servers that run stop, and each takes them at its next start.
func ReplaceKeys(ctx context.Context, cfg config.Config, newSecret string) error {
	scratch, err := os.MkdirTemp("", "lite-keys-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	fresh := pki.In(scratch)
	if err := fresh.EnsureRoots(time.Now(), quiet); err != nil {
		return err
	}
	return withStore(ctx, cfg, 0, func(client *kubernetes.Client) error {
		return updateRecord(ctx, client, cfg.Datastore.ClusterSecret, newSecret, func(files map[string][]byte) (err error) {
			// Here the secret is known to be right, and a failure leaves it in force for another try.
			if err := deleteJoinTokens(ctx, client); err != nil {
				return fmt.Errorf("deleting the join tokens: %w", err)
			}
			if err := deleteTrust(ctx, client); err != nil {
				return err
			}
			files[formerName] = append(files[formerName], fingerprint(files[filepath.Base(fresh.ServiceAccountKey)])...)
			for _, path := range fresh.Roots() {
				files[filepath.Base(path)], err = os.ReadFile(path)
				if err != nil {
					return err
				}
			}
			if files[encryption.FileName] == nil {
				return nil
			}
			return addSecretsKey(files)
		})
	})
}

// deleteJoinTokens is needed as no key signs them: one that has leaked would get a certificate from the new authority.
func deleteJoinTokens(ctx context.Context, client *kubernetes.Client) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	return datastore.EachPage(ctx, client, systemSecrets, func(page []*mvccpb.KeyValue) error {
		for _, kv := range page {
			// A server may write it meanwhile, under a new key for Secrets.
			for kv != nil && bytes.HasPrefix(kv.Key, []byte(systemSecrets+bootstrapapi.BootstrapTokenSecretPrefix)) {
				response, err := client.OptimisticDelete(ctx, string(kv.Key), kv.ModRevision, kubernetes.DeleteOptions{GetOnFailure: true})
				if err != nil {
					return err
				} else if response.Succeeded {
					break
				}
				kv = response.KV
			}
		}
		return nil
	})
}

// deleteTrust has the servers write that ConfigMap anew, with only the authorities that they have.
func deleteTrust(ctx context.Context, client *kubernetes.Client) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	trust, err := client.Kubernetes.Get(ctx, trustKey, kubernetes.GetOptions{})
	if err == nil && trust.KV != nil {
		_, err = client.OptimisticDelete(ctx, trustKey, trust.KV.ModRevision, kubernetes.DeleteOptions{GetOnFailure: true})
	}
	return err
}

// dropReplaced makes a directory whose keys the cluster has replaced take the new ones, as a new server's does.
func dropReplaced(ctx context.Context, client *kubernetes.Client, dir datadir.Dir, files map[string][]byte) error {
	keys := pki.In(dir.PKI())
	if own, _ := os.ReadFile(keys.ServiceAccountKey); !bytes.Contains(files[formerName], fingerprint(own)) {
		return nil
	}
	// A server that still ran with the old keys may have written it again.
	if err := deleteTrust(ctx, client); err != nil {
		return err
	}
	return hostfs.Remove(keys.Serving)
}
