// Package encryption encrypts Secrets in the datastore with upstream's
// transformers, and rotates the key.
//
// A key is on disk before anything is written with it, and leaves the disk only
// once nothing needs it. So a crash at any step leaves every Secret readable,
// and the next Open finishes the work.
package encryption

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/apiserver/pkg/storage/value"

	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/datastore/sqlite"
)

// The paths at which a running server answers with a Status.
const (
	StatusPath = "/lite/secrets-encryption"
	RotatePath = "/lite/secrets-encryption/rotate"
)

// ErrOff is the answer to rotating a key that does not exist.
var ErrOff = errors.New("there is no key to rotate: start the server with --secrets-encryption first")

// ErrUnreadable names a Secret that no key opens.
var ErrUnreadable = errors.New("cannot decrypt Secret")

const storagePrefix = "/registry/secrets/"

// Store is any datastore.
type Store interface{ NewClient() *kubernetes.Client }

// Encryption is the value.Transformer for Secrets, whose keys can change while
// it is in use.
type Encryption struct {
	path  string
	store Store
	// purge rids the store of the values that have been replaced.
	purge func(context.Context) error

	current atomic.Pointer[value.Transformer]

	mu   sync.Mutex
	ring keyring
}

// Open loads the keyring at path and finishes any change that is under way, so
// it must run before the API is served. If there is no keyring, it makes one if
// enable is set, and otherwise returns nil.
func Open(ctx context.Context, path string, store *sqlite.Store, enable bool) (*Encryption, error) {
	ring, err := readKeyring(path)
	if err != nil {
		return nil, err
	}
	e := &Encryption{path: path, store: store, purge: store.Purge}
	if len(ring.keys) == 0 {
		if err := e.checkNothingIsEncrypted(ctx); err != nil || !enable {
			return nil, err
		}
		if status, err := Inspect(ctx, path, store); err != nil {
			return nil, err
		} else if status.Foreign > 0 {
			return nil, fmt.Errorf("%d Secrets are encrypted with keys that are not lite's: "+
				"decrypt them with the encryption-provider-config that has those keys before you use --secrets-encryption", status.Foreign)
		}
		ring = keyring{keys: []key{newKey()}, plaintext: true}
		if err := ring.write(path); err != nil {
			return nil, err
		}
	}
	e.use(ring)
	if ring.settled() {
		return e, nil
	}
	switch err := e.rewrite(ctx); {
	case errors.Is(err, ErrUnreadable):
		// Only a running server can delete that Secret. The old keys stay till then.
		return e, nil
	case err != nil:
		return nil, err
	}
	return e, e.settle()
}

// Create writes a keyring for a store that has no Secrets yet, unless there is one.
func Create(path string) error {
	if ring, err := readKeyring(path); err != nil || len(ring.keys) > 0 {
		return err
	}
	return keyring{keys: []key{newKey()}}.write(path)
}

// Transformer is that of the keyring at path, for a store that is being built.
func Transformer(path string) (value.Transformer, error) {
	ring, err := readKeyring(path)
	return ring.transformer(), err
}

// checkNothingIsEncrypted looks at the first Secret, as all or none are.
func (e *Encryption) checkNothingIsEncrypted(ctx context.Context) error {
	client := e.store.NewClient()
	defer func() { _ = client.Close() }()
	first, err := client.KV.Get(ctx, storagePrefix, clientv3.WithPrefix(), clientv3.WithLimit(1))
	if err == nil && len(first.Kvs) > 0 && strings.HasPrefix(keyName(first.Kvs[0].Value), keyNamePrefix) {
		return lostKeys(e.path, "is missing")
	}
	return err
}

func (e *Encryption) use(ring keyring) {
	transformer := ring.transformer()
	e.ring = ring
	e.current.Store(&transformer)
}

// TransformFromStorage implements value.Transformer.
func (e *Encryption) TransformFromStorage(ctx context.Context, data []byte, c value.Context) ([]byte, bool, error) {
	return (*e.current.Load()).TransformFromStorage(ctx, data, c)
}

// TransformToStorage implements value.Transformer.
func (e *Encryption) TransformToStorage(ctx context.Context, data []byte, c value.Context) ([]byte, error) {
	return (*e.current.Load()).TransformToStorage(ctx, data, c)
}

// Rotate makes a new key and encrypts every Secret with it. The replaced keys
// stay in the file until the next Open: a request that is in flight may yet
// store a value under one. e may be nil, as from Open.
func (e *Encryption) Rotate(ctx context.Context) error {
	if e == nil {
		return ErrOff
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	ring := keyring{keys: append([]key{newKey()}, e.ring.keys...)}
	if err := ring.write(e.path); err != nil {
		return err
	}
	e.use(ring)
	return e.rewrite(ctx)
}

// RotateIdle rotates the key of a store that serves nobody, so the replaced key
// can go at once.
func RotateIdle(ctx context.Context, path string, store *sqlite.Store) error {
	e, err := Open(ctx, path, store, false)
	if err == nil {
		err = e.Rotate(ctx)
	}
	if err != nil {
		return err
	}
	return e.settle()
}

// settle drops all but the current key.
func (e *Encryption) settle() error {
	e.use(keyring{keys: e.ring.keys[:1]})
	return e.ring.write(e.path)
}

// rewrite moves every Secret to the first key and purges the replaced values.
// It works below the API, so no webhook or immutable Secret can hold it up.
func (e *Encryption) rewrite(ctx context.Context) error {
	client := e.store.NewClient()
	defer func() { _ = client.Close() }()
	var unreadable error
	err := datastore.EachPage(ctx, client, storagePrefix, func(page []*mvccpb.KeyValue) error {
		// Concurrent writes share a commit.
		var writes sync.WaitGroup
		errs := make([]error, len(page))
		for i, kv := range page {
			writes.Go(func() { errs[i] = e.rewriteOne(ctx, client, kv) })
		}
		writes.Wait()
		for _, err := range errs {
			if errors.Is(err, ErrUnreadable) {
				unreadable = err
			} else if err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		err = e.purge(ctx)
	}
	return cmp.Or(err, unreadable)
}

func (e *Encryption) rewriteOne(ctx context.Context, client *kubernetes.Client, kv *mvccpb.KeyValue) error {
	for kv != nil && keyName(kv.Value) != e.ring.keys[0].name {
		bound := value.DefaultContext(kv.Key)
		plain, _, err := e.TransformFromStorage(ctx, kv.Value, bound)
		if err != nil {
			return fmt.Errorf("%w %s: %w", ErrUnreadable, bytes.TrimPrefix(kv.Key, []byte(storagePrefix)), err)
		}
		sealed, err := e.TransformToStorage(ctx, plain, bound)
		if err != nil {
			return err
		}
		writing, cancel := context.WithTimeout(ctx, time.Minute)
		result, err := client.OptimisticPut(writing, string(kv.Key), sealed, kv.ModRevision, kubernetes.PutOptions{GetOnFailure: true})
		cancel()
		if err != nil || result.Succeeded {
			return err
		}
		kv = result.KV
	}
	return nil
}

// keyName returns the name of the secretbox key that a stored value is under.
func keyName(stored []byte) string {
	rest, ok := bytes.CutPrefix(stored, []byte(providerPrefix))
	if !ok {
		return ""
	}
	name, _, _ := bytes.Cut(rest, []byte(":"))
	return string(name)
}
