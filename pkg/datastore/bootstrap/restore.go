package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/datastore/encryption"
	"github.com/lite/lite/pkg/datastore/sqlite"
	"github.com/lite/lite/pkg/hostfs"
)

var quiet = slog.New(slog.DiscardHandler)

// Restore puts an archive's keys and manifests in the data directory, and its
// objects in an empty store. It returns their number. If it is interrupted, the
// directory holds the cluster in SQLite, and no server accepts the store.
func Restore(
	ctx context.Context, archive *backup.Archive, cfg config.Config, storage string,
) (restored backup.Restored, objects int, err error) {
	if err := withStore(ctx, cfg, 0, func(client *kubernetes.Client) error {
		_, err := checkEmpty(ctx, client, cfg)
		return err
	}); err != nil {
		return restored, 0, err
	}
	restored, err = backup.Restore(ctx, archive, cfg.DataDir, storage)
	if err != nil {
		return restored, 0, err
	}
	err = cfg.DataDir.AsOwner(func() (err error) {
		objects, err = move(ctx, cfg)
		return err
	})
	if err != nil {
		err = fmt.Errorf("the restore is unfinished: %w: run it again", err)
	}
	return restored, objects, err
}

func withStore(ctx context.Context, cfg config.Config, floor int64, use func(*kubernetes.Client) error) error {
	store, err := open(ctx, cfg.Datastore, floor, quiet)
	if err != nil {
		return err
	}
	client := store.NewClient()
	err = use(client)
	_, _ = client.Close(), store.Close() // every write has been answered
	return err
}

// checkEmpty accepts what an interrupted restore has left, and returns the revision of its record.
func checkEmpty(ctx context.Context, client *kubernetes.Client, cfg config.Config) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	r, revision, err := get[record](ctx, client, recordKey)
	if err != nil || r.Loading {
		return revision, err
	}
	used, err := hasObjects(ctx, client)
	if err == nil && (used || revision != 0) {
		err = fmt.Errorf("%s holds a cluster already, and nothing was changed: give an empty database", cfg.Datastore.Endpoint)
	}
	return 0, err
}

func move(ctx context.Context, cfg config.Config) (objects int, err error) {
	dir := cfg.DataDir
	lock, err := dir.Lock()
	if err != nil {
		return 0, err
	}
	defer func() { _ = lock.Unlock() }()
	options := backup.StoreOptions(dir)
	source, err := sqlite.Open(ctx, options)
	if err != nil {
		return 0, err
	}
	// This settles the Secrets under one key.
	if _, err = encryption.Open(ctx, encryption.Path(dir), source, cfg.Datastore.SecretsEncryption == config.EncryptAlways); err == nil {
		from := source.NewClient()
		var floor int64
		if cfg.Datastore.Endpoint.IsPostgres() {
			floor = source.Revision() // etcd would take a write for each
		}
		err = withStore(ctx, cfg, floor, func(to *kubernetes.Client) (err error) {
			objects, err = load(ctx, cfg, from, to)
			return err
		})
		_ = from.Close()
	}
	if err := errors.Join(err, source.Close()); err != nil {
		return 0, err
	}
	if err := errors.Join(hostfs.Remove(dir.SharedRevision()), mark(cfg)); err != nil {
		return 0, err
	}
	// It is a copy of the archive's.
	return objects, errors.Join(os.Remove(options.Marker), os.Remove(dir.Join("db", sqlite.FileName)))
}

func load(ctx context.Context, cfg config.Config, from, to *kubernetes.Client) (objects int, err error) {
	r, err := sealDir(cfg)
	if err != nil {
		return 0, err
	}
	write := func(loading bool) error {
		ctx, cancel := context.WithTimeout(ctx, stepTimeout)
		defer cancel()
		revision, err := checkEmpty(ctx, to, cfg)
		r.Loading = loading
		if err == nil {
			var written bool
			written, err = put(ctx, to, recordKey, r, revision)
			if err == nil && !written {
				err = errors.New("another lite is using the datastore")
			}
		}
		return err
	}
	if err := write(true); err != nil {
		return 0, err
	}
	if _, err := eachObject(ctx, to, func(ctx context.Context, kv *mvccpb.KeyValue) error {
		_, err := to.OptimisticDelete(ctx, string(kv.Key), kv.ModRevision, kubernetes.DeleteOptions{GetOnFailure: true})
		return err
	}); err != nil {
		return 0, err
	}
	var mu sync.Mutex
	var tooLarge []string
	objects, err = eachObject(ctx, from, func(ctx context.Context, kv *mvccpb.KeyValue) error {
		name := strings.TrimPrefix(string(kv.Key), registryPrefix)
		switch response, err := to.OptimisticPut(ctx, string(kv.Key), kv.Value, 0, kubernetes.PutOptions{}); {
		case errors.Is(err, rpctypes.ErrRequestTooLarge) || status.Code(err) == codes.ResourceExhausted:
			mu.Lock()
			defer mu.Unlock()
			tooLarge = append(tooLarge, fmt.Sprintf("%s (%d KiB)", name, len(kv.Value)>>10))
		case err != nil:
			return fmt.Errorf("writing %s: %w", name, err)
		case !response.Succeeded:
			return fmt.Errorf("%s has appeared in the datastore meanwhile", name)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	slices.Sort(tooLarge)
	if len(tooLarge) > 0 {
		return 0, fmt.Errorf("too large for etcd: %s: raise its --max-request-bytes, or start lite without datastore-endpoint, "+
			"shrink those, and take a new backup", strings.Join(tooLarge, ", "))
	}
	return objects, write(false)
}

// eachObject leaves out the Events, which alone have a time to live.
func eachObject(
	ctx context.Context, client *kubernetes.Client, visit func(context.Context, *mvccpb.KeyValue) error,
) (visited int, err error) {
	err = datastore.EachPage(ctx, client, registryPrefix, func(page []*mvccpb.KeyValue) error {
		work, ctx := errgroup.WithContext(ctx)
		work.SetLimit(8)
		for _, kv := range page {
			if kv.Lease == 0 && string(kv.Key) != healthKey {
				visited++
				work.Go(func() error {
					ctx, cancel := context.WithTimeout(ctx, stepTimeout)
					defer cancel()
					return visit(ctx, kv)
				})
			}
		}
		return work.Wait()
	})
	return visited, err
}
