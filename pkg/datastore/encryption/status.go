package encryption

import (
	"bytes"
	"context"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/lite/lite/pkg/datastore"
)

// Status says how the stored Secrets are encoded.
type Status struct {
	Enabled bool `json:"enabled"`
	// Keys begins with the one that writes.
	Keys []KeyStatus `json:"keys,omitempty"`
	// Plaintext counts the Secrets that are not encrypted.
	Plaintext int `json:"plaintext"`
	// Foreign counts those that are encrypted with none of lite's keys.
	Foreign int `json:"foreign"`
}

// KeyStatus counts the Secrets under one key.
type KeyStatus struct {
	Name    string `json:"name"`
	Secrets int    `json:"secrets"`
}

// Inspect counts what the store really holds, by the keyring at path.
func Inspect(ctx context.Context, path string, store Store) (Status, error) {
	ring, err := readKeyring(path)
	if err != nil {
		return Status{}, err
	}
	status := Status{Enabled: len(ring.keys) > 0, Keys: make([]KeyStatus, len(ring.keys))}
	counters := map[string]*int{}
	for i, k := range ring.keys {
		status.Keys[i].Name = k.name
		counters[k.name] = &status.Keys[i].Secrets
	}
	client := store.NewClient()
	defer func() { _ = client.Close() }()
	err = datastore.EachPage(ctx, client, storagePrefix, func(page []*mvccpb.KeyValue) error {
		for _, kv := range page {
			switch counter := counters[keyName(kv.Value)]; {
			case counter != nil:
				*counter++
			case bytes.HasPrefix(kv.Value, []byte("k8s:enc:")):
				status.Foreign++
			default:
				status.Plaintext++
			}
		}
		return nil
	})
	return status, err
}
