package backup

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore/sqlite"
)

// Changes lists the writes that a Rewind to an archive would lose, such as "created configmaps/shop/prices". A server may be running.
func Changes(ctx context.Context, path string, dir datadir.Dir) (changes []string, err error) {
	var then, now map[string]digest
	err = withOwn(path, dir, func(archive *Archive) error {
		if err := archive.checkHead(ctx); err != nil {
			return err
		}
		return withScratch(archive, dir, func(scratch string) error {
			if err := archive.read(ctx, func(a *archiveReader) error {
				return a.walk(ctx, func(name string, _ int64, content io.Reader) error {
					if name != databaseName {
						return nil
					}
					return createFile(filepath.Join(scratch, sqlite.FileName), copyOf(content))
				})
			}); err != nil {
				return err
			}
			if then, err = objectsOf(ctx, sqlite.Options{Dir: scratch}); err != nil {
				return err
			}
			now, err = objectsOf(ctx, StoreOptions(dir))
			return err
		})
	})
	for _, name := range slices.Sorted(maps.Keys(now)) {
		if before, existed := then[name]; !existed {
			changes = append(changes, "created "+name)
		} else if before != now[name] {
			changes = append(changes, "changed "+name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(then)) {
		if _, exists := now[name]; !exists {
			changes = append(changes, "deleted "+name)
		}
	}
	return changes, err
}

func objectsOf(ctx context.Context, o sqlite.Options) (map[string]digest, error) {
	store, err := sqlite.OpenReadOnly(ctx, o)
	if err != nil {
		return nil, err
	}
	objects := map[string]digest{}
	err = eachStored(ctx, store, func(kv *mvccpb.KeyValue) {
		key := string(kv.Key)
		if !slices.ContainsFunc(ignoredKeys, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			objects[strings.Replace(strings.TrimPrefix(key, "/registry/"), "minions/", "nodes/", 1)] = sha256.Sum256(kv.Value)
		}
	}, "/registry/")
	return objects, errors.Join(err, store.Close())
}
