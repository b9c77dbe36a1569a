package bootstrap

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/client/v3/kubernetes"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/storage/value"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/datastore/encryption"
	"github.com/lite/lite/pkg/pki"
)

const followEvery = 2 * time.Second

var errReplaced = errors.New("the cluster's keys have been replaced: start lite again, with the new cluster-secret if there is one")

// Keys follows the cluster's keys while a server runs, and is the value.Transformer for Secrets.
//
// A key for Secrets is never dropped, as a server that was cut off may yet write
// with it. Each server moves the Secrets to the newest key when it learns of that.
type Keys struct {
	cfg    config.Config
	store  datastore.Store
	client *kubernetes.Client
	log    *slog.Logger

	encryption atomic.Pointer[encryption.Encryption]

	// turn is held to read the record, and guards revision, which is that of the last that was taken.
	turn     chan struct{}
	revision int64
	rotating sync.Mutex
}

// Follow starts from the keys that Join has left in the data directory.
func Follow(cfg config.Config, store datastore.Store, log *slog.Logger) (*Keys, error) {
	encryption, err := encryption.Fixed(encryption.Path(cfg.DataDir), store)
	if err != nil {
		return nil, err
	}
	k := &Keys{cfg: cfg, store: store, client: store.NewClient(), log: log, turn: make(chan struct{}, 1)}
	k.encryption.Store(encryption)
	return k, nil
}

// Run ends with ctx, or fails once the authorities have been replaced.
func (k *Keys) Run(ctx context.Context) error {
	defer func() { _ = k.client.Close() }()
	work, ctx := errgroup.WithContext(ctx)
	work.Go(func() error {
		return wait.PollUntilContextCancel(ctx, followEvery, false, func(ctx context.Context) (bool, error) {
			if err := k.refresh(ctx); errors.Is(err, errReplaced) {
				return false, err
			}
			return false, nil // the store reports its own faults
		})
	})
	work.Go(func() error {
		var done *encryption.Encryption
		return wait.PollUntilContextCancel(ctx, followEvery, false, func(ctx context.Context) (bool, error) {
			if now := k.encryption.Load(); now != done {
				if err := now.Rewrite(ctx); errors.Is(err, encryption.ErrUnreadable) {
					k.log.Warn("a Secret stays as it is", "err", err)
				} else if err != nil {
					return false, nil
				}
				done = now
			}
			return false, nil
		})
	})
	return work.Wait()
}

func (k *Keys) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	r, revision, err := get[record](ctx, k.client, recordKey)
	if err != nil || revision == k.revision || revision == 0 {
		return err
	}
	signer := pki.In(k.cfg.DataDir.PKI()).ServiceAccountKey
	own, err := os.ReadFile(signer)
	if err != nil {
		return err
	}
	files, err := r.unseal(k.cfg.Datastore.ClusterSecret)
	if err != nil || !bytes.Equal(own, files[filepath.Base(signer)]) {
		return errReplaced
	}
	path := encryption.Path(k.cfg.DataDir)
	if ring := files[encryption.FileName]; !k.encryption.Load().Is(ring) {
		encryption, err := encryption.Parse(ring, k.store)
		if err != nil {
			return err
		}
		k.encryption.Store(encryption)
		if err := atomicfile.Write(path, ring, 0o600); err != nil {
			k.log.Warn("cannot save the cluster's key for Secrets", "err", err)
		}
	}
	k.revision = revision
	return nil
}

// TransformFromStorage asks for the keys if another server has been quicker to use a new one.
func (k *Keys) TransformFromStorage(ctx context.Context, data []byte, c value.Context) ([]byte, bool, error) {
	plain, stale, err := k.encryption.Load().TransformFromStorage(ctx, data, c)
	if err != nil && k.refresh(ctx) == nil {
		return k.encryption.Load().TransformFromStorage(ctx, data, c)
	}
	return plain, stale, err
}

// TransformToStorage implements value.Transformer.
func (k *Keys) TransformToStorage(ctx context.Context, data []byte, c value.Context) ([]byte, error) {
	return k.encryption.Load().TransformToStorage(ctx, data, c)
}

// Rotate gives the cluster a new key for Secrets, and encrypts every Secret with it.
func (k *Keys) Rotate(ctx context.Context) error {
	k.rotating.Lock()
	defer k.rotating.Unlock()
	secret := k.cfg.Datastore.ClusterSecret
	if err := updateRecord(ctx, k.client, secret, secret, func(files map[string][]byte) error {
		if files[encryption.FileName] == nil {
			return encryption.ErrOff
		}
		return addSecretsKey(files)
	}); err != nil {
		return err
	}
	if err := k.refresh(ctx); err != nil {
		return err
	}
	return k.encryption.Load().Rewrite(ctx)
}
