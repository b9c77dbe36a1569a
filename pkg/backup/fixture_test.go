package backup

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"filippo.io/age"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore/sqlite"
)

const volume = "pvc-1_shop_db"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, content string) string {
	t.Helper()
	must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)))
	return path
}

func options(dir datadir.Dir) sqlite.Options {
	o := StoreOptions(dir)
	o.Log = slog.New(slog.DiscardHandler)
	return o
}

// db is the store of a Source that open has made.
func (s Source) db() *sqlite.Store { return s.Store.(*sqlite.Store) }

func restoreFile(ctx context.Context, path string, dir datadir.Dir, identities ...age.Identity) (Restored, error) {
	archive, err := OpenFile(path, identities)
	if err != nil {
		return Restored{}, err
	}
	defer archive.Close()
	return Restore(ctx, archive, dir, dir.Storage())
}

func open(t *testing.T, dir datadir.Dir) Source {
	t.Helper()
	store, err := sqlite.Open(t.Context(), options(dir))
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return Source{DataDir: dir, Store: store, Setup: Setup{Version: "v1"}}
}

// cluster makes a data directory whose database, keys and manifests all say name.
func cluster(t *testing.T, dir, name string) Source {
	t.Helper()
	s := open(t, datadir.Dir(dir))
	put(t, s, "/name", name)
	for _, file := range []string{"pki/server-ca.key", "pki/" + name, "manifests/app.yaml", "manifests/" + name + "/a\n\\b \xff.yaml"} {
		write(t, s.DataDir.Join(file), name)
	}
	return s
}

func put(t *testing.T, s Source, key, value string) {
	t.Helper()
	c := s.db().NewClient()
	defer func() { _ = c.Close() }()
	_, err := c.Put(t.Context(), key, value)
	must(t, err)
}

func create(t *testing.T, s Source, kind Kind) Entry {
	t.Helper()
	e, err := s.Create(t.Context(), kind, ClusterOnly, nil)
	must(t, err)
	return e
}

// files returns the content of every file under the named parts of root.
func files(t *testing.T, root string, parts ...string) map[string]string {
	t.Helper()
	found := map[string]string{}
	for _, top := range parts {
		must(t, filepath.WalkDir(filepath.Join(root, top), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return nil
			}
			data, err := os.ReadFile(path)
			found[path[len(root)+1:]] = string(data)
			return err
		}))
	}
	return found
}

// state is what a backup preserves: files and keys.
func state(t *testing.T, s Source) map[string]string {
	t.Helper()
	found := files(t, string(s.DataDir), pkiDir, manifestsDir, "images", "storage/"+volume)
	c := s.db().NewClient()
	defer func() { _ = c.Close() }()
	response, err := c.KV.Get(t.Context(), "/", clientv3.WithPrefix())
	must(t, err)
	for _, kv := range response.Kvs {
		found[string(kv.Key)] = string(kv.Value)
	}
	return found
}

// stoppedState is state for a directory that is not open.
func stoppedState(t *testing.T, dir datadir.Dir) map[string]string {
	t.Helper()
	s := open(t, dir)
	defer func() { must(t, s.db().Close()) }()
	return state(t, s)
}
