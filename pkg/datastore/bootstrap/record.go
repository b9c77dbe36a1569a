package bootstrap

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"

	"go.etcd.io/etcd/client/v3/kubernetes"

	"github.com/lite/lite/pkg/config"
)

// lite's own keys in the store. The API server's are under registryPrefix.
const (
	recordKey      = "/lite/cluster"
	settingsKey    = "/lite/settings"
	registryPrefix = "/registry/"
	// kine writes this one to every database.
	healthKey = registryPrefix + "health"
)

// recordFormat changes with the sealing: AES-256-GCM, under PBKDF2-SHA256 of the secret.
const (
	recordFormat = 1
	rounds       = 200_000
)

// A record says that a store holds a cluster, and has its keys.
type record struct {
	Format int    `json:"format"`
	Salt   []byte `json:"salt"`
	// Files holds files of the key directory by name, as sealed JSON.
	Files []byte `json:"files"`
	// Loading is set until a restore has finished.
	Loading bool `json:"loading,omitempty"`
}

func (r record) cipher(secret string) (cipher.AEAD, error) {
	key, err := pbkdf2.Key(sha256.New, secret, r.Salt, rounds, 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func seal(files map[string][]byte, secret string) (record, error) {
	r := record{Format: recordFormat, Salt: []byte(rand.Text())}
	box, err := r.cipher(secret)
	if err != nil {
		return r, err
	}
	plain, err := json.Marshal(files)
	r.Files = box.Seal(nil, nil, plain, nil)
	return r, err
}

func (r record) unseal(secret string) (files map[string][]byte, err error) {
	if r.Format != recordFormat {
		return nil, config.Errorf("datastore-endpoint: the cluster there has format %d, and this lite knows only %d: upgrade it",
			r.Format, recordFormat)
	}
	box, err := r.cipher(secret)
	if err != nil {
		return nil, err
	}
	plain, err := box.Open(nil, nil, r.Files, nil)
	if err != nil {
		return nil, config.Errorf("cluster-secret: is not that of the cluster in the datastore: give the one that its other servers have")
	}
	return files, json.Unmarshal(plain, &files)
}

// get returns the revision of a key, or 0 if there is none.
func get[T any](ctx context.Context, client *kubernetes.Client, key string) (value T, revision int64, err error) {
	response, err := client.Kubernetes.Get(ctx, key, kubernetes.GetOptions{})
	if err != nil || response.KV == nil {
		return value, 0, err
	}
	return value, response.KV.ModRevision, json.Unmarshal(response.KV.Value, &value)
}

// put reports false if the key is no longer at that revision.
func put[T any](ctx context.Context, client *kubernetes.Client, key string, value T, revision int64) (bool, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return false, err
	}
	response, err := client.OptimisticPut(ctx, key, text, revision, kubernetes.PutOptions{GetOnFailure: revision != 0})
	return response.Succeeded, err
}

// hasObjects reports whether any Kubernetes has used the store.
func hasObjects(ctx context.Context, client *kubernetes.Client) (bool, error) {
	first, err := client.List(ctx, registryPrefix, kubernetes.ListOptions{Limit: 2})
	return len(first.Kvs) > 1 || len(first.Kvs) == 1 && string(first.Kvs[0].Key) != healthKey, err
}
